// The bytes of a picture, film, recording or document, on disk or in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/hash.h"

namespace culet {

// Immutable, so cheap to copy and safe to share between threads. Errors start with its name.
class MediaFile {
 public:
  // A regular file is read as it is needed, whatever its size. A pipe, and "-" for standard input,
  // is read at once, up to kMaxPipedBytes. An empty file is refused.
  static MediaFile Open(const std::filesystem::path& path);
  static MediaFile FromBytes(std::string bytes, std::string name);
  // "data:[TYPE];base64,DATA". The type is ignored: content is known by its first bytes.
  static MediaFile FromDataUrl(std::string_view url, std::string name);

  const std::string& name() const;
  int64_t size() const;

  // Both give fewer bytes than asked only at the end of the file.
  size_t ReadInto(int64_t offset, std::span<char> out) const;
  std::string Read(int64_t offset, size_t count) const;

  // Equal only for equal content. It is worked out once. A file on disk that is too large to read
  // for this is known by its inode and the time of its last change.
  const Digest& Fingerprint() const;

 private:
  struct Content;
  explicit MediaFile(std::shared_ptr<const Content> content);

  std::shared_ptr<const Content> content_;
};

bool IsDataUrl(std::string_view text);

}  // namespace culet
