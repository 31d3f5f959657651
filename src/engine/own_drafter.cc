#include "engine/own_drafter.h"

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/drafter/drafter.h"
#include "engine/engine.h"

namespace culet {
namespace {

constexpr int kAmpleContext = 32768;

// Whether the drafter would take room that --context needs, or that most requests do.
bool CrowdsOutTheCache(const Checkpoint& model, EngineOptions options) {
  const int with = EstimateFootprint(model, options).context_in_budget;
  options.draft.drafter = nullptr;
  const int without = EstimateFootprint(model, options).context_in_budget;
  return with < std::min(without, options.context > 0 ? options.context : kAmpleContext);
}

}  // namespace

void OfferDrafter(const std::filesystem::path& path, const Checkpoint& model,
                  EngineOptions& options) {
  try {
    options.draft.drafter = std::make_shared<const DrafterCheckpoint>(OpenDrafter(path, model));
  } catch (const Error& error) {
    return Warn("going on without the model's drafter: {}", error.what());
  }
  if (CrowdsOutTheCache(model, options)) {
    Notice("going on without the model's drafter: the memory budget has no room for it");
    options.draft.drafter = nullptr;
  }
}

}  // namespace culet
