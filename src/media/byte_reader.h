// Reads the fields of a file's headers by their offsets.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "media/media_file.h"

namespace culet {

[[noreturn]] void FailTruncated(const MediaFile& file);

class ByteReader {
 public:
  explicit ByteReader(const MediaFile& file) : file_(file) {}

  const MediaFile& file() const { return file_; }
  int64_t size() const { return file_.size(); }

  // These refuse the file as truncated if it ends too early. A number has at most 7 bytes.
  void RequireSize(int64_t size) const;
  uint8_t Byte(int64_t offset);
  int64_t Big(int64_t offset, int bytes);
  int64_t Little(int64_t offset, int bytes);

  // False past the end.
  bool Has(int64_t offset, std::string_view text);

 private:
  const MediaFile& file_;
  int64_t start_ = 0;  // Of `window_` in the file.
  std::string window_;
};

}  // namespace culet
