#include "api/loaded_model.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <utility>

#include "api/settings.h"
#include "base/executable.h"
#include "checkpoint/drafter/drafter.h"
#include "checkpoint/encoders/media.h"
#include "engine/own_drafter.h"
#include "hub/locate.h"

namespace culet::api {
namespace {

// The sample and the GPU plug-in are found relative to the `culet` that came with this library.
void LocateInstallation() {
  Dl_info library = {};
  if (dladdr(reinterpret_cast<void*>(&LocateInstallation), &library) == 0) return;
  const std::filesystem::path folder =
      std::filesystem::weakly_canonical(library.dli_fname).parent_path();
  const bool in_build_folder = std::filesystem::exists(folder / "culet-sample");
  SetExecutableFolder(in_build_folder ? folder
                                      : (folder / CULET_INSTALLED_PROGRAMS).lexically_normal());
}

Checkpoint OpenModel(const std::string& name, const Settings& settings, const FetchOptions& fetch) {
  const std::optional<std::filesystem::path> local = FindLocalModel(name);
  Checkpoint checkpoint = OpenCheckpoint(local ? *local : FetchModel(name, fetch));
  SetProjectorFetcher(checkpoint, [model = checkpoint.path] { return FetchProjector(model); });
  if (settings.projector) UseProjector(checkpoint, *settings.projector);
  if (settings.quantize) Quantise(checkpoint, *settings.quantize);
  return checkpoint;
}

// As the command line does.
void ChooseDrafter(const std::string& name, const Checkpoint& model, const FetchOptions& fetch,
                   Settings& settings) {
  const std::optional<std::string>& asked = settings.draft;
  settings.engine.draft.lookup = asked != "off";
  if (!asked) {
    const bool is_sample = name == kSampleName && model.path != kSampleName;
    const auto own = is_sample ? SampleFolder() / "drafter" : FetchUsualDrafter(model.path, fetch);
    if (own) OfferDrafter(*own, model, settings.engine);
  } else if (asked != "off" && asked != "lookup") {
    const std::optional<std::filesystem::path> local = FindLocalDrafter(*asked);
    settings.engine.draft.drafter = std::make_shared<const DrafterCheckpoint>(
        OpenDrafter(local ? *local : FetchDrafter(*asked, fetch), model));
  }
}

}  // namespace

LoadedModel::LoadedModel(const std::shared_ptr<const Checkpoint>& checkpoint,
                         std::shared_ptr<const Tokenizer> its_tokenizer,
                         const EngineOptions& engine, const ServiceOptions& options)
    : tokenizer(std::move(its_tokenizer)),
      builder(checkpoint, tokenizer),
      service(checkpoint, tokenizer, engine, options) {}

int LoadedModel::MaxTokens() const {
  const Footprint footprint = service.footprint();
  return std::min(footprint.context, footprint.context_in_budget);
}

std::shared_ptr<LoadedModel> LoadModel(const std::string& name, std::string_view options,
                                       const FetchOptions& fetch) {
  static std::once_flag located;
  std::call_once(located, LocateInstallation);
  Settings settings = ReadSettings(options);
  Checkpoint checkpoint = OpenModel(name, settings, fetch);
  ChooseDrafter(name, checkpoint, fetch, settings);
  std::shared_ptr<const Tokenizer> tokenizer;  // The builder refuses a model that has none.
  if (checkpoint.vocabulary) tokenizer = std::make_shared<Tokenizer>(*checkpoint.vocabulary);
  checkpoint.vocabulary.reset();
  auto model = std::make_shared<LoadedModel>(std::make_shared<Checkpoint>(std::move(checkpoint)),
                                             tokenizer, settings.engine, settings.service);
  model->service.WaitUntilReady();
  return model;
}

}  // namespace culet::api
