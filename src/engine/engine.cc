#include "engine/engine.h"

#include <optional>
#include <utility>

#include "backend/cpu/isa.h"
#include "base/error.h"
#include "engine/schedule/intake.h"
#include "engine/schedule/scheduler.h"
#include "engine/setup/device_choice.h"
#include "engine/setup/setup.h"

namespace culet {

class Engine::State {
 public:
  State(std::shared_ptr<const Checkpoint> model, std::shared_ptr<const Tokenizer> pieces,
        const EngineOptions& options)
      : checkpoint(std::move(model)),
        tokenizer(std::move(pieces)),
        setup(MakeSetupThatFits(*checkpoint, options)),
        intake(setup, tokenizer.get()),
        scheduler(setup) {}

  std::shared_ptr<const Checkpoint> checkpoint;
  std::shared_ptr<const Tokenizer> tokenizer;
  Setup setup;
  Intake intake;
  Scheduler scheduler;
};

std::vector<std::string> SupportedIsas() { return cpu::SupportedIsaNames(); }

Footprint EstimateFootprint(const Checkpoint& checkpoint, const EngineOptions& options) {
  return MakeSetup(checkpoint, options).footprint;
}

Engine::Engine(std::shared_ptr<const Checkpoint> checkpoint,
               std::shared_ptr<const Tokenizer> tokenizer, const EngineOptions& options)
    : state_(std::make_unique<State>(checkpoint, tokenizer, options)) {
  try {
    state_->setup.Load();
  } catch (const std::exception& error) {
    const std::optional<EngineOptions> on_cpu =
        state_->setup.footprint.gpu ? GiveUpGpu(options, error) : std::nullopt;
    if (!on_cpu) throw;
    state_.reset();  // First, so that its memory counts as free.
    state_ = std::make_unique<State>(std::move(checkpoint), std::move(tokenizer), *on_cpu);
    state_->setup.Load();
  }
}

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
  std::unique_ptr<Job> job = state_->intake.Accept(std::move(request));
  job->on_done = std::move(on_done);
  state_->scheduler.Submit(std::move(job));
}

bool Engine::Step() {
  state_->scheduler.Admit();
  state_->scheduler.RunStep();
  return !state_->scheduler.idle();
}

const Footprint& Engine::footprint() const { return state_->setup.footprint; }

EngineStatistics Engine::statistics() const { return state_->scheduler.statistics(); }

AttentionCounters Engine::attention_counters() const {
  return state_->setup.backend->attention_counters();
}

DraftCounters Engine::draft_counters() const { return state_->setup.speculation->counters(); }

std::vector<ProfileEntry> Engine::TakeProfile() { return state_->setup.backend->TakeProfile(); }

}  // namespace culet
