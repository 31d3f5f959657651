// What the readers of a checkpoint's files have in common.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/mapped_file.h"

namespace culet {

// Maps a file, but refuses what a failed download leaves in its place: nothing, a Git LFS
// pointer, a web page.
std::shared_ptr<const MappedFile> OpenModelFile(const std::filesystem::path& path);

// True also of a link that leads nowhere, so that a missing blob is reported and not passed over.
bool IsPresent(const std::filesystem::path& path);

// The last part of a path, in lower case.
std::string LowerName(const std::filesystem::path& path);

bool IsProjectorName(const std::filesystem::path& path);

// Sorted. Hidden files, such as the "._" twins that macOS leaves on other disks, do not count.
std::vector<std::filesystem::path> FilesEndingIn(const std::filesystem::path& folder,
                                                 std::string_view extension);

// Runs `read`, and puts the file's name before the message of any Error.
template <typename Read>
auto InFile(const std::filesystem::path& path, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    Fail("{}: {}", path.string(), error.what());
  }
}

// Text from a file, made fit for a message: short, and printable ASCII.
std::string Excerpt(std::string_view text);

// A file's name of the form "model-00002-of-00005.gguf".
struct PartName {
  std::string stem;
  int number = 0;  // From 1.
  int count = 0;
  std::string extension;

  static std::optional<PartName> Parse(const std::filesystem::path& path);
  std::string WithNumber(int part) const;
};

}  // namespace culet
