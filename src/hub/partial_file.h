// A download in progress. It outlives the process, so that the next one can resume it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "hub/cancellation.h"

namespace culet::hub {

class PartialFile {
 public:
  explicit PartialFile(std::filesystem::path path);
  ~PartialFile();
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;

  uint64_t size() const { return size_; }
  void Append(std::string_view bytes);
  void Clear();

  // Of what is on the disk: its SHA-256, or its SHA-1 as a git blob, whichever `like` is.
  std::string Hash(std::string_view like, const Cancellation& cancellation) const;

  // Flushes the file and gives it its final name in one step.
  void Commit(const std::filesystem::path& destination);

 private:
  [[noreturn]] void FailTo(std::string_view action) const;

  std::filesystem::path path_;
  int descriptor_;
  uint64_t size_ = 0;
};

}  // namespace culet::hub
