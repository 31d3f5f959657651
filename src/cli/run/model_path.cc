#include "cli/run/model_path.h"

#include <utility>

#include "cli/terminal/interrupt.h"
#include "cli/terminal/progress.h"

namespace culet {
namespace {

namespace fs = std::filesystem;

FetchOptions WithProgress(FetchOptions options, ProgressBar& bar) {
  options.cancelled = Interrupted;
  options.progress = [&bar](std::string_view file, uint64_t done, uint64_t total) {
    bar.Update(file, done, total);
  };
  return options;
}

}  // namespace

fs::path ResolveModel(const std::optional<std::string>& name, bool metadata_only) {
  if (!name) return Download(kDefaultModel, {.metadata_only = metadata_only});
  const std::optional<fs::path> local = FindLocalModel(*name);
  return local ? *local : Download(*name, {.metadata_only = metadata_only});
}

fs::path Download(std::string_view name, FetchOptions options) {
  const InterruptScope interrupt;
  ProgressBar bar(ProgressBar::Unit::kBytes);
  return FetchModel(name, WithProgress(std::move(options), bar));
}

std::optional<fs::path> DownloadProjector(const fs::path& model) {
  ProgressBar bar(ProgressBar::Unit::kBytes);
  return FetchProjector(model, WithProgress({}, bar));
}

fs::path ResolveDrafter(const std::string& name) {
  if (const std::optional<fs::path> local = FindLocalDrafter(name)) return *local;
  const InterruptScope interrupt;
  ProgressBar bar(ProgressBar::Unit::kBytes);
  return FetchDrafter(name, WithProgress({}, bar));
}

std::optional<fs::path> DownloadUsualDrafter(const fs::path& model, FetchOptions options) {
  const InterruptScope interrupt;
  ProgressBar bar(ProgressBar::Unit::kBytes);
  return FetchUsualDrafter(model, WithProgress(std::move(options), bar));
}

}  // namespace culet
