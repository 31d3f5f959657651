#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace culet {

// A file that gets its name only when it is whole and on the disk. Until then it is
// "NAME.partial-PID", which goes when this does.
class OutputFile {
 public:
  // Fails at once if the disk has no room for `expected_bytes`.
  OutputFile(std::filesystem::path path, uint64_t expected_bytes);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void Write(std::span<const std::byte> bytes);
  uint64_t written() const { return written_; }

  // Replaces any file of that name.
  void Finish();

 private:
  [[noreturn]] void FailWithErrno() const;

  std::filesystem::path path_;
  std::filesystem::path partial_;
  int file_ = -1;
  uint64_t written_ = 0;
  bool finished_ = false;
};

}  // namespace culet
