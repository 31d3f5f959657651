#include "hub/repo_cache.h"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <functional>
#include <random>

#include "base/error.h"
#include "hub/names.h"
#include "hub/partial_file.h"

namespace culet::hub {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMaxNoteBytes = 64 << 20;
// Ours are not written to trees/: with a list there, huggingface_hub refuses offline a snapshot
// that lacks any file, be it the README.
constexpr std::string_view kOurNotes = ".culet";
constexpr std::string_view kTheirNotes = "trees";

std::string FolderName(std::string_view repository) {
  const size_t slash = repository.find('/');
  return fmt::format("models--{}--{}", repository.substr(0, slash), repository.substr(slash + 1));
}

// Empty if it cannot be read: the hub can always be asked again.
std::string ReadNote(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error || size > kMaxNoteBytes) return {};
  std::string text(size, '\0');
  std::ifstream file(path, std::ios::binary);
  return file.read(text.data(), static_cast<std::streamsize>(size)) ? text : std::string();
}

// Readers see the old text or the new. An unchanged note is left alone.
void WriteNote(const fs::path& folder, const fs::path& name, std::string_view text) {
  const fs::path path = folder / name;
  if (ReadNote(path) == text) return;
  fs::create_directories(path.parent_path());
  PartialFile file(folder / fmt::format(".{:08x}.incomplete", std::random_device()()));
  file.Append(text);
  file.Commit(path);
}

bool IsWhole(const fs::path& path, const RepoFile& file) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  return !error && size == file.size.value_or(size);
}

constexpr std::string_view kFailureNote = "unavailable";

fs::path LockFolder(const fs::path& folder) {
  return folder.parent_path() / ".locks" / folder.filename();
}

}  // namespace

RepoCache::RepoCache(const fs::path& cache, std::string_view repository)
    : folder_(cache / FolderName(repository)) {}

std::vector<RepoCache> RepoCache::FindAll(const fs::path& cache, std::string_view repository) {
  const std::string wanted = FolderName(repository);
  std::vector<RepoCache> found;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(cache, absent)) {
    const std::string name = entry.path().filename().string();
    if (Lower(name) != Lower(wanted)) continue;
    found.insert(name == wanted ? found.begin() : found.end(), RepoCache(entry.path()));
  }
  return found;
}

std::optional<std::string> RepoCache::MainCommit() const {
  std::string commit = ReadNote(folder_ / "refs" / "main");
  commit.erase(commit.find_last_not_of("\r\n") + 1);
  return IsSha1(commit) ? std::optional(commit) : std::nullopt;
}

std::vector<std::string> RepoCache::Commits() const {
  std::vector<std::pair<fs::file_time_type, std::string>> dated;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_ / "snapshots", ignored)) {
    const std::string name = entry.path().filename().string();
    if (IsSha1(name)) dated.emplace_back(entry.last_write_time(ignored), name);
  }
  std::sort(dated.begin(), dated.end(), std::greater<>());
  std::vector<std::string> commits;
  commits.reserve(dated.size());
  for (const auto& entry : dated) commits.push_back(entry.second);
  return commits;
}

std::vector<RepoFile> RepoCache::Files(const std::string& commit) const {
  for (const std::string_view notes : {kOurNotes, kTheirNotes}) {
    if (auto files = ParseFileList(ReadNote(folder_ / notes / (commit + ".json")))) {
      return std::move(*files);
    }
  }
  std::vector<RepoFile> files;
  const fs::path snapshot = Snapshot(commit);
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(snapshot, ignored)) {
    if (entry.is_regular_file(ignored)) {
      files.push_back({.name = entry.path().lexically_relative(snapshot).generic_string()});
    }
  }
  return files;
}

bool RepoCache::HasFile(const std::string& commit, const RepoFile& file) const {
  return IsWhole(Snapshot(commit) / file.name, file);
}

bool RepoCache::HasBlob(const RepoFile& file) const { return IsWhole(Blob(file), file); }

fs::path RepoCache::Snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

fs::path RepoCache::PartialBlob(const RepoFile& file) const {
  return Blobs() / (file.hash + ".incomplete");
}

fs::path RepoCache::Lock(const RepoFile& file) const {
  return LockFolder(folder_) / (file.hash + ".lock");
}

bool RepoCache::FailedLately() const {
  std::error_code absent;
  const fs::file_time_type failed = fs::last_write_time(LockFolder(folder_) / kFailureNote, absent);
  return !absent && fs::file_time_type::clock::now() - failed < std::chrono::days(1);
}

void RepoCache::NoteFailure() const {
  std::error_code ignored;  // The cache may be read-only.
  fs::create_directories(LockFolder(folder_), ignored);
  const std::ofstream note(LockFolder(folder_) / kFailureNote);
}

void RepoCache::NoteFiles(const Revision& revision) const {
  WriteNote(folder_, fs::path(kOurNotes) / (revision.commit + ".json"),
            FormatFileList(revision.files));
}

void RepoCache::Link(const std::string& commit, const RepoFile& file) const {
  if (HasFile(commit, file)) return;
  const fs::path link = Snapshot(commit) / file.name;
  fs::create_directories(link.parent_path());
  fs::remove(link);
  std::error_code no_links;
  fs::create_symlink(Blob(file).lexically_relative(link.parent_path()), link, no_links);
  if (no_links) fs::rename(Blob(file), link);  // As on exFAT; huggingface_hub does the same.
}

void RepoCache::SetMainCommit(const std::string& commit) const {
  WriteNote(folder_, fs::path("refs") / "main", commit);
}

}  // namespace culet::hub
