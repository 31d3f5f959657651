// Answers questions about a row of logits that is in the host's memory.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/logit_question.h"

namespace culet {

// Holds only buffers, so it allocates nothing once it has met a question of the same size.
class HostAnswerer {
 public:
  // The result lasts until the next call.
  const LogitAnswer& Answer(std::span<const float> logits, const LogitQuestion& question);

 private:
  void Score(std::span<const float> logits, const LogitQuestion& question);
  // Sorts the tokens that may be chosen into `changed_` and `unlisted_`.
  void GatherChoices(std::span<const float> logits, const LogitQuestion& question);
  void RankUnchanged(std::span<const float> logits, const LogitQuestion& question, int count);
  void ListBest(std::span<const float> logits, const LogitQuestion& question);
  void WeighRest(std::span<const float> logits, const LogitQuestion& question);

  LogitAnswer answer_;
  // The choices that are not in the answer yet: those with a change, and a bit for each other.
  std::vector<RankedToken> changed_;
  std::vector<uint32_t> unlisted_;
  std::vector<Candidate> found_;
  std::vector<float> capped_;
};

}  // namespace culet
