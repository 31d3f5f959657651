// What the engine wants to know of a row of logits. It is answered where the logits are, so a row
// that is 1 MiB on a GPU comes back as a few numbers.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"

namespace culet {

struct Candidate {
  TokenId id = 0;
  float logit = 0;
};

// With x the capped logit plus `bias`: (x > 0 ? x / repetition : x * repetition) - penalty.
struct LogitChange {
  TokenId id = 0;
  float bias = 0;
  float repetition = 1;
  float penalty = 0;
};

// Ids outside the row are passed over. Its spans are its asker's.
struct LogitQuestion {
  float softcap = 0;  // A logit counts as softcap * tanh(logit / softcap). 0: as it is.

  // A token may be chosen if `allowed` is empty or has its bit (id % 32 of word id / 32, with a
  // word for every token), and it is not banned.
  std::span<const uint32_t> allowed;
  std::span<const TokenId> banned;
  std::span<const LogitChange> changes;  // No token twice.
  int best = 0;                          // How many choices to list.
  float temperature = 0;                 // Above 0, asks for LogitAnswer::rest.

  // These are about the model alone, before any mask or change.
  bool scores = false;  // Asks for LogitAnswer::log_total, and for the next two.
  int top = 0;
  TokenId scored = -1;  // -1: none.
};

struct RankedToken {
  TokenId id = 0;
  float logit = 0;        // Capped, and then changed.
  float model_logit = 0;  // Only capped.
};

struct LogitAnswer {
  bool finite = true;  // Of the whole row. If it is not, the rest means nothing.

  // The highest first, and the lower id first on a tie. Fewer if fewer may be chosen. In a question
  // with no changes, logits that only the cap has made equal keep their order.
  std::vector<RankedToken> best;
  // The sum of exp((logit - best[0].logit) / temperature) over the choices that are not listed.
  double rest = 0;

  double log_total = 0;        // log(sum(exp(capped logit))).
  std::vector<Candidate> top;  // Capped, the highest first.
  float scored = 0;            // Capped.
};

}  // namespace culet
