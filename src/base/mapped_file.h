#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace culet {

// A whole regular file, mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::span<const std::byte> bytes() const { return {data_, size_}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data_), size_}; }

  // Differs for any other file, and after any change to this one.
  const std::string& identity() const { return identity_; }

 private:
  std::filesystem::path path_;
  std::string identity_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
  int descriptor_ = -1;
};

// Makes part of a MappedFile resident, in huge pages where the file system has them.
void LoadMappedPages(std::span<const std::byte> range);

// Takes part of a MappedFile out of resident memory; it is read again if touched. Never call this
// on other memory, which would be zeroed.
void DropMappedPages(std::span<const std::byte> range);

// Asks the system to read part of a MappedFile from the disk. Linux does not wait for it.
void ExpectMappedBytes(std::span<const std::byte> range);

// Copies part of a MappedFile from the file itself, so that none of it becomes resident. Returns
// false if the file cannot be read there any more.
bool ReadMappedBytes(std::span<const std::byte> range, std::byte* out);

}  // namespace culet
