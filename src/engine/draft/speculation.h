// Guesses the next tokens of the requests that decode. The scheduler adds the guesses to its step
// as ordinary rows, and keeps those that the request would have chosen anyway.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "checkpoint/checkpoint.h"
#include "engine/draft/draft_planner.h"
#include "engine/draft/prompt_lookup.h"
#include "engine/request/draft_options.h"

namespace culet {

class Drafter;
struct DraftChain;

// What is kept about one request.
class DraftState {
 public:
  // What follows the request's tokens in the current step.
  std::span<const TokenId> drafts() const { return drafts_; }

 private:
  friend class Speculation;
  static constexpr int kMatchClasses = 4;

  int width_ = 0;
  bool ends_at_stop_tokens_ = true;
  std::vector<TokenId> drafts_;
  int idle_steps_ = 0;

  Acceptance acceptance_;
  std::vector<float> hidden_;  // The target's, from which the last token was chosen.
  size_t hidden_for_ = 0;      // The number of tokens, that one included.

  PromptLookup lookup_;
  PromptLookup::Match match_;
  size_t matched_for_ = 0;  // The number of tokens.
  // A longer match is likelier to go on: 2 tokens, 3, 4 to 7, more.
  std::array<Acceptance, kMatchClasses> match_acceptance_ = {Acceptance(0.2), Acceptance(0.35),
                                                             Acceptance(0.55), Acceptance(0.85)};
};

// A request of which every token but the last is computed.
struct DraftStream {
  DraftState* state = nullptr;
  std::span<const TokenId> tokens;
  PerKind<PageTable> pages;
  int room = 0;  // Positions after its last token that it may yet compute.
};

class Speculation {
 public:
  // Reads no weights. `target` and `backend` must outlive it. Throws for options out of range.
  Speculation(const DraftOptions& options, const Checkpoint& target, Backend& backend,
              const BackendOptions& backend_options);
  ~Speculation();
  Speculation(const Speculation&) = delete;
  Speculation& operator=(const Speculation&) = delete;

  Requirements Measure() const;
  // After the back end's.
  void Load();

  // The most drafts that a step may add for the request.
  int MaxWidth(const Request& request) const;
  DraftState NewState(const Request& request) const;

  // Sets the drafts of the step's streams, at most `spare_rows` in all. `prompts_wait` says that
  // the step has other rows too.
  void Propose(std::span<const DraftStream> streams, int spare_rows, bool prompts_wait);
  // Comes as soon as the back end has run the step.
  void AfterStep(const Step& step);
  // For each request that chose a token in the step, drafting or not. It now has `tokens`, the last
  // of them from the step's wanted row `row`; `drafted` of its drafts ran, and it kept `accepted`.
  void Settle(DraftState& state, size_t tokens, int row, int drafted, int accepted);

  const DraftCounters& counters() const { return counters_; }

 private:
  using Clock = std::chrono::steady_clock;

  DraftOffer Offer(const DraftStream& stream);
  static void FollowMatches(DraftState& state, std::span<const TokenId> tokens);
  void RunDrafter(std::span<const DraftStream> streams);
  void GuessRound(std::span<const DraftStream> streams);
  void CountPasses(int passes, double seconds);
  // Returns false, and adds nothing, for a token that the model cannot take, or that would end the
  // reply: the row before it tells.
  bool AddDraft(DraftState& state, TokenId token) const;

  DraftOptions options_;
  const Checkpoint& target_;
  Backend& backend_;
  std::unique_ptr<Drafter> drafter_;
  DraftPlanner planner_;
  Acceptance acceptance_;  // Of the drafter, over all requests.
  DraftCounters counters_;
  std::optional<Clock::time_point> step_started_;  // If the step only decodes.
  std::vector<DraftOffer> offers_;                 // By stream.
  std::vector<DraftChain> chains_;
  std::vector<int> chain_streams_;
};

}  // namespace culet
