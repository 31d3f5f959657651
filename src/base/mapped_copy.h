// Derived data kept on disk so that later runs can map it instead of making it again.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "base/mapped_file.h"

namespace culet {

// One file in a folder that holds nothing else: the data, then its description.
class MappedCopy {
 public:
  // The folder stays under this and half of the free disk; the least recently used copies go first.
  static constexpr size_t kFolderBytes = size_t{32} << 30;

  // `description` says everything that the data depends on, the format's version included.
  MappedCopy(const std::filesystem::path& folder, std::string description,
             size_t folder_bytes = kFolderBytes);

  // The data is the file's first `bytes`. Null if there is no such copy, or it is not whole.
  std::unique_ptr<MappedFile> Open(size_t bytes) const;

  // Returns false if the folder or the disk has no room. Throws if writing fails.
  bool Save(std::span<const std::byte> data) const;

  const std::filesystem::path& path() const { return path_; }

 private:
  bool MakeRoom(size_t bytes) const;

  std::string description_;
  std::filesystem::path path_;
  size_t folder_bytes_;
};

}  // namespace culet
