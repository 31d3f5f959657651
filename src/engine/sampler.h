#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "engine/logits.h"
#include "engine/penalties.h"
#include "engine/request.h"

namespace culet {

// Chooses tokens: suppression, softcap, bias and penalties, top-k, temperature, top-p, min-p, then
// a draw. A draw depends only on the seed and the position, not on what was drawn before or by
// whom.
class Sampler {
 public:
  // Throws for an option out of range.
  Sampler(const SamplingOptions& options, const GenerationDefaults& defaults, float softcap,
          std::vector<TokenId> suppressed);

  // To be told of the prompt and the output.
  Penalties& penalties() { return penalties_; }

  // `logits` are not yet capped, and are overwritten. One at minus infinity is never chosen.
  TokenId Choose(std::span<float> logits, int position);

 private:
  // Moves the `count` best of `logits` to the candidates, capped, and with them all changed tokens
  // that are as good.
  void TakeBest(std::span<float> logits, int count);
  double WeightOf(const Candidate& candidate) const;
  // `rest` is the weight of the tokens that are no candidates. Returns nothing if the draw depends
  // on their order.
  std::optional<TokenId> Draw(double uniform, double rest);

  float temperature_;
  int top_k_;
  float top_p_;
  float min_p_;
  uint64_t seed_;
  float softcap_;
  std::vector<TokenId> suppressed_;
  Penalties penalties_;
  std::vector<Candidate> candidates_;  // The best of all, in order.
  std::vector<Candidate> changed_;     // By a penalty or bias, and not yet among them.
  std::vector<Candidate> best_;
  std::vector<double> weights_;
};

}  // namespace culet
