// Runs a drafter beside its target, for several sequences at once.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "backend/logits.h"
#include "checkpoint/drafter/drafter.h"
#include "engine/draft/centroid_head.h"

namespace culet {

// One sequence's way through a round of guesses.
struct DraftChain {
  TokenId token = 0;         // The last one chosen or guessed.
  std::span<float> hidden;   // What it was chosen from: [the target's hidden size].
  int length = 0;            // Of the target's cache, which a round does not change.
  PerKind<PageTable> pages;  // The target's.
};

class Drafter {
 public:
  // Cheap, like making a back end. `target` and `backend` must outlive it.
  Drafter(const DrafterCheckpoint& checkpoint, const Checkpoint& target, Backend& backend,
          const BackendOptions& options);

  size_t WeightBytes() const;
  size_t ScratchBytes() const { return runner_->ScratchBytes(size_); }
  int max_chains() const { return size_.rows; }
  // After the back end's.
  void Load();

  // Whether its back end makes a round of guesses by itself. Then that is the only way to run it.
  bool guesses_rounds() const { return runner_->ChainsGuesses(); }
  // [chain, pass], until the next call.
  std::span<const TokenId> GuessRound(std::span<const DraftChain> chains, int passes);

  // Gives each chain its next guess as `token`, and the hidden row that goes with it.
  void Advance(std::span<DraftChain> chains);
  // The highest logits behind a chain's latest guess, until the next call of either.
  std::span<const Candidate> Best(int chain, int count);

 private:
  void WriteStep(std::span<const DraftChain> chains);

  DrafterCheckpoint checkpoint_;  // With its matrices as they are run.
  const Checkpoint& target_;
  int threads_;
  StepSize size_;
  std::optional<CentroidHead> centroid_head_;
  std::unique_ptr<Companion> runner_;
  Step step_;
  std::vector<float> inputs_;
  std::vector<Candidate> best_;
  std::vector<TokenId> guesses_;
};

}  // namespace culet
