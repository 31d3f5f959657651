#include "cli/draft_choice.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/drafter.h"
#include "cli/model_path.h"
#include "engine/engine.h"

namespace culet {
namespace {

constexpr int kAmpleContext = 32768;

using DrafterPointer = std::shared_ptr<const DrafterCheckpoint>;

DrafterPointer Open(const std::filesystem::path& path, const Checkpoint& model) {
  return std::make_shared<const DrafterCheckpoint>(OpenDrafter(path, model));
}

DrafterPointer OwnDrafter(const Arguments& arguments, const Checkpoint& model) {
  const bool is_sample = arguments.model == kSampleName && model.path != kSampleName;
  const std::optional<std::filesystem::path> path =
      is_sample ? SampleFolder() / "drafter" : DownloadUsualDrafter(model.path);
  try {
    return path ? Open(*path, model) : nullptr;
  } catch (const Error& error) {
    Warn("going on without the model's drafter: {}", error.what());
    return nullptr;
  }
}

DrafterPointer NamedDrafter(const std::string& name, bool synthetic, const Checkpoint& model) {
  if (name == "lookup") return nullptr;
  if (name != "synthetic" || !synthetic) return Open(ResolveDrafter(name), model);
  return std::make_shared<const DrafterCheckpoint>(
      SyntheticDrafter(model.config, VariantDrafter(model.config), Format::kBf16, /*seed=*/0));
}

// Whether the drafter would take room that --context needs, or that most requests do.
bool CrowdsOutTheCache(const Checkpoint& model, EngineOptions options) {
  const int with = EstimateFootprint(model, options).context_in_budget;
  options.draft.drafter = nullptr;
  const int without = EstimateFootprint(model, options).context_in_budget;
  return with < std::min(without, options.context > 0 ? options.context : kAmpleContext);
}

}  // namespace

EngineOptions WithDrafting(const Arguments& arguments, const Checkpoint& model) {
  EngineOptions options = arguments.engine;
  if (arguments.draft == "off") {
    if (const int width = arguments.draft_width.value_or(0); width > 0) {
      FailWrongCall("--draft-width {} cannot be used with --draft off", width);
    }
    return options;
  }
  DraftOptions& draft = options.draft;
  draft.width = arguments.draft_width.value_or(draft.width);
  draft.lookup = true;
  // A request may name a width of its own. The default number of rows has room already.
  if (options.logit_rows > 0) options.logit_rows += kMaxDraftWidth;
  if (arguments.draft) {
    draft.drafter = NamedDrafter(*arguments.draft, arguments.bench.synthetic.has_value(), model);
    return options;
  }
  // Nobody asked for this one, so it must not keep the model from running.
  draft.drafter = OwnDrafter(arguments, model);
  if (draft.drafter != nullptr && CrowdsOutTheCache(model, options)) {
    Notice("going on without the model's drafter: the memory budget has no room for it");
    draft.drafter = nullptr;
  }
  return options;
}

}  // namespace culet
