#include "engine/draft/drafter.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "model/text_tower.h"
#include "tensor/read_row.h"

namespace culet {

Drafter::Drafter(const DrafterCheckpoint& checkpoint, const Checkpoint& target, Backend& backend,
                 const BackendOptions& options)
    : checkpoint_(checkpoint), target_(target), threads_(options.threads) {
  if (checkpoint.target != target.config) {
    FailWrongCall("the drafter {} was opened for another model than {}",
                  checkpoint.stack.path.string(), target.path.string());
  }
  const int chains = std::min({kMaxDraftChains, options.max_rows, options.max_wanted});
  size_ = {.rows = chains, .wanted = chains, .sequences = chains};
  if (options.precision == Precision::kFast) QuantiseDrafter(checkpoint_);
  runner_ = backend.MakeCompanion(BuildDrafter(checkpoint_, target), checkpoint_.stack.identity);
  if (checkpoint_.geometry.clusters > 0 && !guesses_rounds()) {
    centroid_head_.emplace(checkpoint_, options.precision);
  }
}

size_t Drafter::WeightBytes() const {
  return runner_->WeightBytes() + (centroid_head_ ? centroid_head_->WeightBytes() : 0);
}

void Drafter::Load() {
  runner_->Load();
  runner_->Reserve(size_);
  if (centroid_head_) centroid_head_->Load(threads_);
}

// Every guess of a round stands at the same position and sees the same keys: those that the
// target's next row will see, less its own.
void Drafter::WriteStep(std::span<const DraftChain> chains) {
  const ModelConfig& config = target_.config;
  const auto width = static_cast<size_t>(config.hidden);
  inputs_.resize(chains.size() * 2 * width);
  step_.rows.clear();
  step_.page_tables.clear();
  step_.wanted.clear();
  for (int i = 0; i < std::ssize(chains); ++i) {
    const DraftChain& chain = chains[i];
    const std::span<float> embedding(&inputs_[2 * width * i], width);
    ReadRow(target_.Get("embed_tokens"), chain.token, 0, embedding);
    for (float& value : embedding) value *= config.embedding_scale;
    std::ranges::copy(chain.hidden, embedding.data() + width);
    const PerKind<Interval> visible = {
        .sliding = {std::max(chain.length - config.window + 1, 0), chain.length},
        .global = {0, chain.length}};
    step_.rows.push_back({chain.token, chain.length, i, visible});
    step_.page_tables.push_back(chain.pages);
    step_.wanted.push_back(i);
  }
  step_.inputs.assign(1, inputs_);
}

std::span<const TokenId> Drafter::GuessRound(std::span<const DraftChain> chains, int passes) {
  WriteStep(chains);
  guesses_.resize(chains.size() * passes);
  runner_->Guess(step_, passes, guesses_);
  return guesses_;
}

void Drafter::Advance(std::span<DraftChain> chains) {
  WriteStep(chains);
  runner_->Run(step_);
  for (int i = 0; i < std::ssize(chains); ++i) {
    std::ranges::copy(runner_->Output(i, kHiddenOutput), chains[i].hidden.begin());
    // Damaged weights may leave no best. The old token is then as good a guess as any.
    for (const Candidate& best : Best(i, 1)) chains[i].token = best.id;
  }
}

std::span<const Candidate> Drafter::Best(int chain, int count) {
  const std::span<const float> scores = runner_->Output(chain, kLogitsOutput);
  if (!centroid_head_) {
    FindBest(scores, count, best_);
    return best_;
  }
  const std::span<const Candidate> logits =
      centroid_head_->Score(scores, runner_->Output(chain, kHeadInputOutput));
  best_.resize(std::min<size_t>(count, logits.size()));
  std::ranges::partial_sort_copy(logits, best_, [](const Candidate& a, const Candidate& b) {
    return std::isnan(b.logit) ? !std::isnan(a.logit) : a.logit > b.logit;
  });
  return best_;
}

}  // namespace culet
