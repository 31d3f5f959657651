// What a repository holds at one commit, as the hub tells it and as the cache remembers it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace culet::hub {

struct RepoFile {
  std::string name;  // Has passed IsSafeFileName.
  std::optional<uint64_t> size;
  // The blob's name: SHA-256 for a large file, git's SHA-1 for a small one. Empty if unknown.
  std::string hash;
};

struct Revision {
  std::string repository;  // In the hub's spelling; empty if it gave none.
  std::string commit;
  std::vector<RepoFile> files;
};

// Reads the answer of /api/models/NAME/revision/main. Nothing if the text is something else.
std::optional<Revision> ParseRevision(std::string_view text);

// Names and sizes, in the form of huggingface_hub's trees/COMMIT.json.
std::optional<std::vector<RepoFile>> ParseFileList(std::string_view text);
std::string FormatFileList(const std::vector<RepoFile>& files);

}  // namespace culet::hub
