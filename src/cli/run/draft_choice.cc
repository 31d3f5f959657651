#include "cli/run/draft_choice.h"

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/error.h"
#include "checkpoint/drafter/drafter.h"
#include "cli/run/model_path.h"
#include "engine/own_drafter.h"
#include "engine/request/request.h"

namespace culet {
namespace {

using DrafterPointer = std::shared_ptr<const DrafterCheckpoint>;

DrafterPointer NamedDrafter(const std::string& name, bool synthetic, const Checkpoint& model) {
  if (name == "lookup") return nullptr;
  if (name != "synthetic" || !synthetic) {
    return std::make_shared<const DrafterCheckpoint>(OpenDrafter(ResolveDrafter(name), model));
  }
  return std::make_shared<const DrafterCheckpoint>(
      SyntheticDrafter(model.config, VariantDrafter(model.config), Format::kBf16, /*seed=*/0));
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
  const bool is_sample = arguments.model == kSampleName && model.path != kSampleName;
  const std::optional<std::filesystem::path> own =
      is_sample ? SampleFolder() / "drafter" : DownloadUsualDrafter(model.path);
  if (own) OfferDrafter(*own, model, options);
  return options;
}

}  // namespace culet
