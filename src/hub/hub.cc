#include "hub/hub.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/log.h"
#include "hub/client.h"
#include "hub/drafters.h"
#include "hub/file_lock.h"
#include "hub/names.h"
#include "hub/repo_cache.h"
#include "hub/selection.h"
#include "hub/settings.h"

namespace culet {
namespace hub {
namespace {

namespace fs = std::filesystem;

fs::path ModelPath(const RepoCache& cache, const std::string& commit, const Selection& selection) {
  const fs::path snapshot = cache.Snapshot(commit);
  return selection.entry.empty() ? snapshot : snapshot / selection.entry;
}

void CheckDiskSpace(const RepoCache& cache, const std::vector<RepoFile>& files) {
  uint64_t needed = 0;
  for (const RepoFile& file : files) {
    if (cache.HasBlob(file)) continue;
    std::error_code absent;
    const uint64_t held = fs::file_size(cache.PartialBlob(file), absent);
    needed += *file.size - (absent ? 0 : std::min(held, *file.size));
  }
  std::error_code unknown;
  const fs::space_info space = fs::space(cache.Blobs(), unknown);
  if (!unknown && space.capacity > 0 && needed > space.available) {
    Fail(
        "the download needs {} MiB, but {} has {} MiB free; make room, or set HF_HOME to a folder "
        "on another disk",
        (needed >> 20) + 1, cache.Blobs().string(), space.available >> 20);
  }
}

struct CachedFile {
  fs::path cache;
  std::string repository;
  std::string commit;
  std::string file;  // Within the snapshot; empty where the model is the folder.

  // Fetches this very model, which the repository's name alone need not.
  std::string Name() const { return file.empty() ? repository : repository + ':' + file; }
};

// Reads CACHE/models--ORG--NAME/snapshots/COMMIT/FILE.
std::optional<CachedFile> ParseCachePath(const fs::path& file) {
  constexpr std::string_view kPrefix = "models--";
  const fs::path whole = fs::absolute(file).lexically_normal();
  const bool is_gguf = Lower(whole.extension().string()) == ".gguf";
  for (fs::path at = whole; at.has_relative_path(); at = at.parent_path()) {
    if (!IsSha1(at.filename().string()) || at.parent_path().filename() != "snapshots") continue;
    const fs::path folder = at.parent_path().parent_path();
    std::string name = folder.filename().string();
    const size_t slash = name.find("--", kPrefix.size());
    if (!name.starts_with(kPrefix) || slash == std::string::npos) break;
    name.replace(slash, 2, "/").erase(0, kPrefix.size());
    if (!IsRepositoryName(name)) continue;
    return CachedFile{folder.parent_path(), name, at.filename().string(),
                      is_gguf ? whole.lexically_relative(at).generic_string() : ""};
  }
  return std::nullopt;
}

[[noreturn]] void RefuseCache(const fs::filesystem_error& error) {
  Fail("cannot use {} for the model cache: {}; HF_HOME chooses another place for downloads",
       error.path1().string(), error.code().message());
}

enum class Wanted : uint8_t { kModel, kDrafter };

class Fetcher {
 public:
  Fetcher(ModelName name, const FetchOptions& options, Wanted wanted = Wanted::kModel)
      : name_(std::move(name)),
        wanted_(wanted),
        options_(options),
        settings_(SettingsFromEnvironment()),
        cancellation_(options.cancelled),
        caches_(RepoCache::FindAll(settings_.cache, name_.repository)) {}

  fs::path Fetch() const {
    if (!options_.refresh || settings_.offline) {
      if (const std::optional<fs::path> path = FindInMainRevision()) {
        if (options_.refresh) Notice("HF_HUB_OFFLINE is set: not looking for a newer revision");
        return *path;
      }
    }
    try {
      return Download();
    } catch (const HubError& error) {
      const std::optional<fs::path> path = options_.refresh ? std::nullopt : FindInAnyRevision();
      if (!path) FailWithWaysForward(error.what());
      Warn("using another cached revision, {}, because {}", path->string(), error.what());
      return *path;
    }
  }

  std::optional<fs::path> FetchProjector(const CachedFile& model) const {
    std::error_code absent;
    if (!fs::equivalent(model.cache, settings_.cache, absent)) return std::nullopt;
    const RepoCache cache(settings_.cache, name_.repository);
    Revision revision = {name_.repository, model.commit, cache.Files(model.commit)};
    // Without a noted list, which has sizes, only the hub knows what else it holds.
    const bool listed = !revision.files.empty() && revision.files.front().size.has_value();
    std::optional<RepoFile> file = SelectProjector(revision.files);
    if (file && cache.HasFile(model.commit, *file))
      return cache.Snapshot(model.commit) / file->name;
    if (!file && listed) return std::nullopt;
    try {
      if (settings_.offline) throw HubError("HF_HUB_OFFLINE is set and the cache has no copy");
      Client client(settings_, cancellation_);
      if (!listed) {
        revision = client.NewestRevision(name_.repository);
        file = SelectProjector(revision.files);
        if (!file) return std::nullopt;
      }
      DownloadMissing(client, revision, {*file}, cache);
      return cache.Snapshot(revision.commit) / file->name;
    } catch (const HubError& error) {
      Fail(
          "cannot get the projector of {0} from {1}, which images, video and audio need: {2}; run "
          "'culet pull {4}' when the hub can be reached, or name a local file with {3}",
          name_.repository, settings_.endpoint, error.what(), Spell("mmproj"), model.Name());
    }
  }

  std::optional<fs::path> FetchIfAvailable(const CachedFile& model) const {
    std::error_code absent;
    if (!fs::equivalent(model.cache, settings_.cache, absent)) return std::nullopt;
    std::optional<fs::path> cached = FindInMainRevision();
    if (cached && (!options_.refresh || settings_.offline)) return cached;
    const RepoCache cache(settings_.cache, name_.repository);
    std::string cause = "the hub did not serve it within the last day";
    try {
      if (options_.refresh || !cache.FailedLately()) return Download();
    } catch (const std::runtime_error& error) {
      cancellation_.ThrowIfRequested();
      if (!settings_.offline) cache.NoteFailure();
      cause = error.what();
    }
    if (cached) {
      Notice("the drafter {} stays as it is: {}", name_.repository, cause);
    } else {
      Notice(
          "going on without the drafter {}, which makes decoding faster: {}; 'culet pull {}' asks "
          "for it again, and {} does without",
          name_.repository, cause, model.Name(), Spell("draft", "lookup"));
    }
    return cached;
  }

 private:
  Selection Select(const std::vector<RepoFile>& files) const {
    return wanted_ == Wanted::kDrafter ? SelectDrafter(name_, files)
                                       : SelectFiles(name_, files, options_.metadata_only);
  }

  std::optional<fs::path> FindIn(const RepoCache& cache, const std::string& commit) const {
    Selection selection;
    try {
      selection = Select(cache.Files(commit));
    } catch (const Error&) {
      return std::nullopt;  // The hub may have more by now, and its list gives the true error.
    }
    for (const RepoFile& file : selection.files) {
      if (!cache.HasFile(commit, file)) return std::nullopt;
    }
    return ModelPath(cache, commit, selection);
  }

  std::optional<fs::path> FindInMainRevision() const {
    for (const RepoCache& cache : caches_) {
      const std::optional<std::string> commit = cache.MainCommit();
      if (auto path = commit ? FindIn(cache, *commit) : std::nullopt) return path;
    }
    return std::nullopt;
  }

  // Fetching one quantisation moves refs/main away from the snapshot that holds another.
  std::optional<fs::path> FindInAnyRevision() const {
    for (const RepoCache& cache : caches_) {
      for (const std::string& commit : cache.Commits()) {
        if (auto path = FindIn(cache, commit)) return path;
      }
    }
    return std::nullopt;
  }

  // A renamed repository is kept under the name that was asked for, where it will be looked for.
  RepoCache CacheFor(const Revision& revision) const {
    if (!caches_.empty()) return caches_.front();
    const bool renamed = Lower(revision.repository) != Lower(name_.repository);
    return {settings_.cache, renamed ? name_.repository : revision.repository};
  }

  fs::path Download() const {
    if (settings_.offline) {
      throw HubError(fmt::format("HF_HUB_OFFLINE is set and {} has no complete copy",
                                 settings_.cache.string()));
    }
    Client client(settings_, cancellation_);
    const Revision revision = client.NewestRevision(name_.repository);
    const Selection selection = Select(revision.files);
    const RepoCache cache = CacheFor(revision);
    DownloadMissing(client, revision, selection.files, cache);
    // Last, so that an interrupted update leaves the older revision in use.
    cache.SetMainCommit(revision.commit);
    return ModelPath(cache, revision.commit, selection);
  }

  void DownloadMissing(Client& client, const Revision& revision, std::vector<RepoFile> files,
                       const RepoCache& cache) const {
    std::erase_if(files, [&](const RepoFile& f) { return cache.HasFile(revision.commit, f); });
    if (files.empty()) return;
    for (RepoFile& file : files) client.Describe(revision, file);
    fs::create_directories(cache.Blobs());
    fs::create_directories(cache.Snapshot(revision.commit));
    CheckDiskSpace(cache, files);
    cache.NoteFiles(revision);
    for (const RepoFile& file : files) DownloadFile(client, revision, file, cache);
  }

  void DownloadFile(Client& client, const Revision& revision, const RepoFile& file,
                    const RepoCache& cache) const {
    const FileLock lock(cache.Lock(file), file.name, cancellation_);
    if (cache.HasFile(revision.commit, file)) return;
    if (!cache.HasBlob(file)) {
      const auto report = [&](uint64_t done) {
        if (options_.progress) options_.progress(file.name, done, *file.size);
      };
      PartialFile partial(cache.PartialBlob(file));
      client.Download(revision, file, partial, [&](uint64_t done) {
        if (done < *file.size) report(done);
      });
      partial.Commit(cache.Blob(file));
      report(*file.size);
    }
    cache.Link(revision.commit, file);
  }

  [[noreturn]] void FailWithWaysForward(std::string_view cause) const {
    if (wanted_ == Wanted::kDrafter) {
      Fail("cannot get the drafter {} from {}: {}; {} also takes a path, lookup or off",
           name_.repository, settings_.endpoint, cause, Spell("draft"));
    }
    Fail(
        "cannot get {} from {}: {}.\nWays forward:\n  - if the model is gated or private, set "
        "HF_TOKEN to a token that may read it\n    (https://huggingface.co/settings/tokens)\n  - "
        "give {} a local GGUF file, or a folder of safetensors or MLX\n  - try the bundled sample, "
        "which needs no download: {}, or `culet demo`",
        name_.repository, settings_.endpoint, cause, Spell("model"), Spell("model", "sample"));
  }

  ModelName name_;
  Wanted wanted_;
  const FetchOptions& options_;
  HubSettings settings_;
  Cancellation cancellation_;
  std::vector<RepoCache> caches_;
};

fs::path Fetch(std::string_view name, const FetchOptions& options, Wanted wanted) {
  std::optional<ModelName> parsed = ParseModelName(name);
  if (!parsed) {
    FailWrongCall("'{}' is not a name on the hub; expected org/name or org/name:QUANT, such as {}",
                  name, kDefaultModel);
  }
  try {
    return Fetcher(std::move(*parsed), options, wanted).Fetch();
  } catch (const fs::filesystem_error& error) {
    RefuseCache(error);
  }
}

}  // namespace
}  // namespace hub

bool IsHubName(std::string_view name) { return hub::ParseModelName(name).has_value(); }

std::filesystem::path FetchModel(std::string_view name, const FetchOptions& options) {
  return hub::Fetch(name, options, hub::Wanted::kModel);
}

std::filesystem::path FetchDrafter(std::string_view name, const FetchOptions& options) {
  return hub::Fetch(name, options, hub::Wanted::kDrafter);
}

std::optional<std::filesystem::path> FetchUsualDrafter(const std::filesystem::path& model,
                                                       const FetchOptions& options) {
  const std::optional<hub::CachedFile> cached = hub::ParseCachePath(model);
  const auto name = cached ? hub::UsualDrafter(cached->repository, cached->file) : std::nullopt;
  if (!name) return std::nullopt;
  return hub::Fetcher({.repository = *name}, options, hub::Wanted::kDrafter)
      .FetchIfAvailable(*cached);
}

std::optional<std::filesystem::path> FetchProjector(const std::filesystem::path& model,
                                                    const FetchOptions& options) {
  try {
    const std::optional<hub::CachedFile> cached = hub::ParseCachePath(model);
    if (!cached || std::filesystem::is_directory(model)) return std::nullopt;
    return hub::Fetcher({.repository = cached->repository}, options).FetchProjector(*cached);
  } catch (const std::filesystem::filesystem_error& error) {
    hub::RefuseCache(error);
  }
}

}  // namespace culet
