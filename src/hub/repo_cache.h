// One repository's folder in the Hugging Face cache:
//
//   models--ORG--NAME/blobs/HASH             a file's content
//                     snapshots/COMMIT/FILE  a relative link to its blob
//                     refs/main              the newest commit that was fetched
//                     trees/COMMIT.json      the commit's files, where huggingface_hub noted them
//                     .culet/COMMIT.json     the same, where we did
//   .locks/models--ORG--NAME/HASH.lock
//                            unavailable     empty; touched when an optional download fails
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hub/listing.h"

namespace culet::hub {

class RepoCache {
 public:
  RepoCache(const std::filesystem::path& cache, std::string_view repository);

  // The folders that exist for `repository` in any letter case, that of its exact spelling first.
  static std::vector<RepoCache> FindAll(const std::filesystem::path& cache,
                                        std::string_view repository);

  std::optional<std::string> MainCommit() const;
  std::vector<std::string> Commits() const;  // The latest fetched first.

  // All that the commit holds, if that was noted; otherwise those of its files that are here.
  std::vector<RepoFile> Files(const std::string& commit) const;

  bool HasFile(const std::string& commit, const RepoFile& file) const;
  bool HasBlob(const RepoFile& file) const;

  std::filesystem::path Snapshot(const std::string& commit) const;
  std::filesystem::path Blobs() const { return folder_ / "blobs"; }
  std::filesystem::path Blob(const RepoFile& file) const { return Blobs() / file.hash; }
  std::filesystem::path PartialBlob(const RepoFile& file) const;
  std::filesystem::path Lock(const RepoFile& file) const;

  // So that every start does not wait for a hub that cannot serve the repository.
  bool FailedLately() const;
  void NoteFailure() const;

  void NoteFiles(const Revision& revision) const;
  void Link(const std::string& commit, const RepoFile& file) const;  // Needs the file's lock.
  void SetMainCommit(const std::string& commit) const;

 private:
  explicit RepoCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::filesystem::path folder_;
};

}  // namespace culet::hub
