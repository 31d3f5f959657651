#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace culet {

// Writes every byte, waiting if the descriptor does not block. Returns errno, or 0.
int WriteAll(int descriptor, std::span<const std::byte> bytes);

// A file that gets its name only when it is whole and on the disk. Until then it is
// "NAME.partial-RANDOM", which goes when this does.
class OutputFile {
 public:
  enum class Readers : uint8_t { kAnyone, kOwner };  // kAnyone: as far as the umask allows.

  // Fails at once if the disk has no room for `expected_bytes`.
  OutputFile(std::filesystem::path path, uint64_t expected_bytes,
             Readers readers = Readers::kAnyone);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void Write(std::span<const std::byte> bytes);
  uint64_t written() const { return written_; }

  // Replaces any file of that name.
  void Finish();
  // Does not wait for the disk, so a power cut may leave it damaged: for files with a checksum.
  void FinishWithoutSync();

 private:
  [[noreturn]] void FailWith(int cause) const;

  std::filesystem::path path_;
  std::filesystem::path partial_;
  int file_ = -1;
  uint64_t written_ = 0;
  bool finished_ = false;
};

}  // namespace culet
