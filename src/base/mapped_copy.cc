#include "base/mapped_copy.h"

#include <algorithm>
#include <functional>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/file_size_limit.h"
#include "base/output_file.h"

namespace culet {
namespace {

namespace fs = std::filesystem;

// Copies have this in their name, as have the temporary files that a killed run leaves.
constexpr std::string_view kMark = ".culet-copy";
// The folder takes at most this share of the space that the disk would have free without it.
constexpr size_t kFreeSpaceDivisor = 2;

}  // namespace

MappedCopy::MappedCopy(const fs::path& folder, std::string description, size_t folder_bytes)
    : description_(std::move(description)),
      path_(folder / fmt::format("{:016x}{}", std::hash<std::string>()(description_), kMark)),
      folder_bytes_(folder_bytes) {}

std::unique_ptr<MappedFile> MappedCopy::Open(size_t bytes) const {
  std::unique_ptr<MappedFile> file;
  try {
    file = std::make_unique<MappedFile>(path_);
  } catch (const Error&) {
    return nullptr;
  }
  if (file->text().size() < bytes || file->text().substr(bytes) != description_) return nullptr;
  std::error_code ignored;
  fs::last_write_time(path_, fs::file_time_type::clock::now(), ignored);
  return file;
}

bool MappedCopy::MakeRoom(size_t bytes) const {
  std::vector<std::tuple<fs::file_time_type, size_t, fs::path>> copies;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_.parent_path(), error)) {
    const size_t size = entry.file_size(error);
    if (error || entry.path().filename().string().find(kMark) == std::string::npos) continue;
    copies.emplace_back(entry.last_write_time(error), size, entry.path());
  }
  size_t usable = fs::space(path_.parent_path(), error).available;
  for (const auto& [used, size, path] : copies) usable += size;
  const size_t limit = std::min(folder_bytes_, usable / kFreeSpaceDivisor);
  if (bytes > limit) return false;
  std::ranges::sort(copies, std::greater{});
  for (const auto& [used, size, path] : copies) {
    bytes += size;
    if (bytes > limit) fs::remove(path, error);
  }
  return true;
}

bool MappedCopy::Save(std::span<const std::byte> data) const {
  std::error_code error;
  fs::create_directories(path_.parent_path(), error);
  if (error) Fail("cannot create {}: {}", path_.parent_path().string(), error.message());
  CheckFileSizeLimit(path_, data.size() + description_.size());  // Before others make way for it.
  if (!MakeRoom(data.size() + description_.size())) return false;

  OutputFile file(path_, data.size() + description_.size(), OutputFile::Readers::kOwner);
  file.Write(data);
  file.Write(std::as_bytes(std::span(description_)));
  file.Finish();
  return true;
}

}  // namespace culet
