// A loaded model and the requests that run on it. Not thread-safe: one thread drives it.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/device_info.h"
#include "backend/statistics.h"
#include "checkpoint/checkpoint.h"
#include "engine/options.h"
#include "engine/request.h"
#include "engine/statistics.h"

namespace culet {

class Tokenizer;

// What running a checkpoint would take, found without loading its weights.
struct Footprint {
  std::string isa;  // Or the name of the device.
  int threads = 0;
  int context = 0;
  size_t weight_bytes = 0;
  size_t scratch_bytes = 0;
  size_t sliding_kv_bytes = 0;  // Of one request that fills the context.
  size_t global_kv_bytes = 0;
  size_t budget_bytes = 0;
  int context_in_budget = 0;  // The longest request that the budget holds; may be 0.
  std::optional<DeviceFootprint> gpu;
};

// The instruction sets that this CPU runs, the best last.
std::vector<std::string> SupportedIsas();

Footprint EstimateFootprint(const Checkpoint& checkpoint, const EngineOptions& options);
// The part that is the same for every model: `isa`, `threads` and `budget_bytes`.
Footprint DescribeMachine(const EngineOptions& options);

class Engine {
 public:
  // Without a tokenizer, replies have tokens but no text.
  Engine(std::shared_ptr<const Checkpoint> checkpoint, std::shared_ptr<const Tokenizer> tokenizer,
         const EngineOptions& options);
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // Runs one request to its end. Throws if it is refused or fails.
  Reply Run(Request request);

  // Queues a request, or throws if it is invalid; a Refusal if it could never fit. `on_done` is
  // called from Step(), for a failed request too.
  void Submit(Request request, std::function<void(Reply)> on_done);
  // Advances the queued requests together by one step. Returns false if none is left.
  bool Step();

  const Footprint& footprint() const;
  EngineStatistics statistics() const;
  AttentionCounters attention_counters() const;  // Since the engine was made.
  DraftCounters draft_counters() const;          // Likewise.
  std::vector<ProfileEntry> TakeProfile();       // Since the last call; needs options.profile.

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace culet
