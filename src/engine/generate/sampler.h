#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "engine/generate/logit_row.h"
#include "engine/generate/penalties.h"
#include "engine/request/request.h"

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

  // What Choose() needs to know. The arguments are as in the result, whose spans last until the
  // next call, or until the penalties are told of a token.
  LogitQuestion Question(std::span<const uint32_t> allowed = {},
                         std::span<const TokenId> banned = {});
  // `answer` is the row's answer to that question. Without top-k it may ask the row for more.
  RankedToken Choose(LogitQuestion question, const LogitAnswer& answer, const LogitRow& row,
                     int position);

 private:
  // Returns nothing if the draw depends on the order of the tokens that are not listed.
  std::optional<RankedToken> Draw(const LogitAnswer& answer, double uniform);

  float temperature_;
  int top_k_;
  float top_p_;
  float min_p_;
  uint64_t seed_;
  float softcap_;
  std::vector<TokenId> suppressed_;
  Penalties penalties_;
  std::vector<TokenId> banned_;  // The suppressed tokens too.
  std::vector<double> weights_;
};

}  // namespace culet
