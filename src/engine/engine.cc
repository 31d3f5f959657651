#include "engine/engine.h"

#include <optional>
#include <utility>

#include "backend/cpu/isa.h"
#include "base/error.h"
#include "base/memory.h"
#include "engine/scheduler.h"
#include "engine/setup.h"

namespace culet {
namespace {

// A context that was asked for must fit. The model's own is only an upper limit.
void RequireRoom(const Footprint& footprint, const EngineOptions& options) {
  const size_t fixed = footprint.weight_bytes + footprint.scratch_bytes;
  const char* remedy =
      options.memory_bytes > 0 ? "raise --memory" : "free some memory, set --memory";
  if (footprint.context_in_budget == 0) {
    Fail(
        "the model needs {} for weights and scratch, and more for its KV cache, but the memory "
        "budget is {}; {}, or use a smaller model or quantisation",
        HumanBytes(fixed), HumanBytes(footprint.budget_bytes), remedy);
  }
  if (footprint.context_in_budget < options.context) {
    Fail(
        "a context of {} tokens needs {}, but the memory budget is {}, which holds {} tokens; {}, "
        "or lower --context",
        options.context, HumanBytes(fixed + footprint.sliding_kv_bytes + footprint.global_kv_bytes),
        HumanBytes(footprint.budget_bytes), footprint.context_in_budget, remedy);
  }
}

}  // namespace

class Engine::State {
 public:
  State(std::shared_ptr<const Checkpoint> model, std::shared_ptr<const Tokenizer> pieces,
        const EngineOptions& options)
      : checkpoint(std::move(model)),
        tokenizer(std::move(pieces)),
        setup(MakeSetup(*checkpoint, options)),
        scheduler(*setup.backend, setup.limits) {
    RequireRoom(setup.footprint, options);
    setup.backend->Load(scheduler.page_capacity());
  }

  std::shared_ptr<const Checkpoint> checkpoint;
  std::shared_ptr<const Tokenizer> tokenizer;
  Setup setup;
  Scheduler scheduler;
};

std::vector<std::string> SupportedIsas() { return cpu::SupportedIsaNames(); }

Footprint EstimateFootprint(const Checkpoint& checkpoint, const EngineOptions& options) {
  return MakeSetup(checkpoint, options).footprint;
}

Engine::Engine(std::shared_ptr<const Checkpoint> checkpoint,
               std::shared_ptr<const Tokenizer> tokenizer, const EngineOptions& options)
    : state_(std::make_unique<State>(std::move(checkpoint), std::move(tokenizer), options)) {}

Engine::~Engine() = default;

Reply Engine::Run(Request request) {
  // Shared, because another request's callback may throw while this one is still queued.
  const auto reply = std::make_shared<std::optional<Reply>>();
  Submit(std::move(request), [reply](Reply done) { *reply = std::move(done); });
  while (!reply->has_value()) Step();
  if ((*reply)->finish_reason == FinishReason::kError) Fail("{}", (*reply)->error);
  return std::move(**reply);
}

void Engine::Submit(Request request, std::function<void(Reply)> on_done) {
  const int max_tokens = state_->setup.limits.Admit(request);
  state_->scheduler.Submit(
      std::make_unique<Generation>(std::move(request), max_tokens, *state_->checkpoint,
                                   state_->tokenizer.get()),
      std::move(on_done));
}

bool Engine::Step() { return state_->scheduler.RunStep(); }

std::shared_ptr<Conversation> Engine::NewConversation() {
  return state_->scheduler.NewConversation();
}

const Footprint& Engine::footprint() const { return state_->setup.footprint; }

AttentionCounters Engine::attention_counters() const {
  return state_->setup.backend->attention_counters();
}

std::vector<ProfileEntry> Engine::TakeProfile() { return state_->setup.backend->TakeProfile(); }

}  // namespace culet
