#include "engine/draft/speculation.h"

#include <algorithm>
#include <string>

#include "base/environment.h"
#include "base/error.h"
#include "engine/draft/drafter.h"
#include "model/text_tower.h"

namespace culet {
namespace {

// However badly the drafter has done on other requests, a new one gives it a try.
constexpr double kLeastFirstGuess = 0.4;

bool AdaptingIsOn() {
  const std::string value(Environment("CULET_DRAFT_ADAPT"));
  if (!value.empty() && value != "0" && value != "1") {
    FailWrongCall("CULET_DRAFT_ADAPT must be 0 or 1, but is '{}'", value);
  }
  return value != "0";
}

int MatchClass(int length) { return length >= 8 ? 3 : std::min(length, 4) - 2; }

double SecondsSince(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

Speculation::Speculation(const DraftOptions& options, const Checkpoint& target, Backend& backend,
                         const BackendOptions& backend_options)
    : options_(options), target_(target), backend_(backend) {
  if (options.width < 0 || options.width > kMaxDraftWidth) {
    FailWrongCall("{} must be 0 to {}, but is {}", Spell("draft_width"), kMaxDraftWidth,
                  options.width);
  }
  options_.adaptive = AdaptingIsOn() && options.adaptive;
  if (options.drafter != nullptr) {
    drafter_ = std::make_unique<Drafter>(*options.drafter, target, backend, backend_options);
  }
}

Speculation::~Speculation() = default;

Requirements Speculation::Measure() const {
  if (drafter_ == nullptr) return {};
  return {.weight_bytes = drafter_->WeightBytes(), .scratch_bytes = drafter_->ScratchBytes()};
}

void Speculation::Load() {
  if (drafter_ != nullptr) drafter_->Load();
}

int Speculation::MaxWidth(const Request& request) const {
  if (!options_.enabled()) return 0;
  return std::clamp(request.draft_width.value_or(options_.width), 0, kMaxDraftWidth);
}

DraftState Speculation::NewState(const Request& request) const {
  DraftState state;
  state.width_ = MaxWidth(request);
  state.ends_at_stop_tokens_ = !request.ignore_eos;
  state.acceptance_ = Acceptance(std::max(acceptance_.rate(), kLeastFirstGuess));
  return state;
}

// What a match predicted is known as soon as the token is, so lookup learns without drafting.
void Speculation::FollowMatches(DraftState& state, std::span<const TokenId> tokens) {
  size_t& known = state.matched_for_;
  if (known == 0) known = tokens.size() - 1;
  for (; known < tokens.size(); ++known) {
    if (const PromptLookup::Match& match = state.match_; match.length > 0) {
      state.match_acceptance_[MatchClass(match.length)].Record(tokens[match.next] == tokens[known]);
    }
    state.match_ = state.lookup_.Find(tokens.first(known + 1));
  }
}

DraftOffer Speculation::Offer(const DraftStream& stream) {
  DraftState& state = *stream.state;
  DraftOffer offer = {.most = std::min(state.width_, stream.room), .idle_steps = state.idle_steps_};
  if (offer.most <= 0) return {};
  if (drafter_ != nullptr) {
    offer.chances.fill(state.acceptance_.rate());
    return state.hidden_for_ == stream.tokens.size() ? offer : DraftOffer();
  }
  FollowMatches(state, stream.tokens);
  if (state.match_.length == 0) return {};
  for (int i = 0; i < offer.most; ++i) {
    offer.chances[i] = state.match_acceptance_[MatchClass(state.match_.length + i)].rate();
  }
  return offer;
}

void Speculation::Propose(std::span<const DraftStream> streams, int spare_rows, bool prompts_wait) {
  step_started_.reset();
  if (!options_.enabled()) return;
  spare_rows = std::max(spare_rows, 0);
  offers_.clear();
  for (const DraftStream& stream : streams) {
    stream.state->drafts_.clear();
    offers_.push_back(Offer(stream));
  }
  if (!options_.adaptive) {
    for (DraftOffer& offer : offers_) spare_rows -= offer.width = std::min(offer.most, spare_rows);
  } else if (!prompts_wait) {  // With a prompt's rows, a step has no idle arithmetic to give away.
    planner_.Plan(offers_, spare_rows);
  }

  if (drafter_ != nullptr) {
    RunDrafter(streams);
  } else {
    for (size_t i = 0; i < streams.size(); ++i) {
      DraftState& state = *streams[i].state;
      for (int ahead = 0; ahead < offers_[i].width; ++ahead) {
        if (!AddDraft(state, PromptLookup::Predict(streams[i].tokens, state.match_, ahead))) break;
      }
    }
  }
  if (!prompts_wait) step_started_ = Clock::now();
}

bool Speculation::AddDraft(DraftState& state, TokenId token) const {
  const ModelConfig& config = target_.config;
  if (config.per_layer_width > 0 && token >= config.per_layer_vocab_size) return false;
  if (state.ends_at_stop_tokens_ && std::ranges::count(target_.generation.stop_ids, token) > 0) {
    return false;
  }
  state.drafts_.push_back(token);
  return true;
}

void Speculation::RunDrafter(std::span<const DraftStream> streams) {
  chains_.clear();
  chain_streams_.clear();
  for (int i = 0; i < std::ssize(streams) && std::ssize(chains_) < drafter_->max_chains(); ++i) {
    if (offers_[i].width == 0) continue;
    const DraftStream& stream = streams[i];
    stream.state->hidden_for_ = 0;  // The chain writes over it.
    chains_.push_back({stream.tokens.back(), stream.state->hidden_,
                       static_cast<int>(stream.tokens.size()) - 1, stream.pages});
    chain_streams_.push_back(i);
  }
  if (drafter_->guesses_rounds()) return GuessRound(streams);
  for (int pass = 1; !chains_.empty(); ++pass) {
    const Clock::time_point start = Clock::now();
    drafter_->Advance(chains_);
    CountPasses(1, SecondsSince(start));

    size_t going = 0;
    for (size_t i = 0; i < chains_.size(); ++i) {
      DraftChain& chain = chains_[i];
      const int stream = chain_streams_[i];
      if (options_.script) chain.token = options_.script(chain.length + pass, chain.token);
      if (!AddDraft(*streams[stream].state, chain.token) || pass == offers_[stream].width) continue;
      chains_[going] = chain;
      chain_streams_[going++] = stream;
    }
    chains_.resize(going);
    chain_streams_.resize(going);
  }
}

// Every chain takes part in every pass: on a GPU, further rows cost next to nothing.
void Speculation::GuessRound(std::span<const DraftStream> streams) {
  int passes = 0;
  for (const int stream : chain_streams_) passes = std::max(passes, offers_[stream].width);
  if (passes == 0) return;
  const Clock::time_point start = Clock::now();
  const std::span<const TokenId> guesses = drafter_->GuessRound(chains_, passes);
  CountPasses(passes, SecondsSince(start));
  for (size_t i = 0; i < chains_.size(); ++i) {
    const int stream = chain_streams_[i];
    for (int pass = 0; pass < offers_[stream].width; ++pass) {
      TokenId token = guesses[i * passes + pass];
      if (options_.script) token = options_.script(chains_[i].length + pass + 1, token);
      if (!AddDraft(*streams[stream].state, token)) break;
    }
  }
}

void Speculation::CountPasses(int passes, double seconds) {
  planner_.costs().RecordDraftPass(static_cast<int>(chains_.size()), seconds / passes);
  counters_.drafter_passes += passes;
  counters_.drafter_seconds += seconds;
}

void Speculation::AfterStep(const Step& step) {
  if (!step_started_ || step.wanted.size() != step.rows.size()) return planner_.costs().SkipStep();
  backend_.Wait();  // A device may still be at work.
  planner_.costs().RecordStep(static_cast<int>(step.rows.size()), SecondsSince(*step_started_));
}

void Speculation::Settle(DraftState& state, size_t tokens, int row, int drafted, int accepted) {
  counters_.drafted += drafted;
  counters_.accepted += accepted;
  state.drafts_.clear();
  state.idle_steps_ = drafted > 0 ? 0 : state.idle_steps_ + 1;
  if (drafter_ == nullptr || state.width_ == 0) return;

  if (drafted == 0) state.acceptance_.Age();
  // The drafts after the first wrong one tell nothing.
  for (int i = 0; i < std::min(drafted, accepted + 1); ++i) {
    state.acceptance_.Record(i < accepted);
    acceptance_.Record(i < accepted);
  }
  const std::span<const float> hidden = backend_.Output(row, kHiddenOutput);
  state.hidden_.assign(hidden.begin(), hidden.end());
  state.hidden_for_ = tokens;
}

}  // namespace culet
