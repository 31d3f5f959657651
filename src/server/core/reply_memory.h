// Counts what a call holds from its submission to its answer: prompts, grammar and growing replies.
#pragma once

#include <cstddef>
#include <mutex>

#include "server/core/answer.h"

namespace culet::server {

// Thread-safe.
class ReplyMemory {
 public:
  // Charges for all that is known beforehand, which includes log-probabilities up to a stated
  // max_tokens. Throws if there is no room.
  ReplyMemory(ApiCall& call, const Order& order);

  // Throws if the replies no longer fit. Plain text is small, so it never fails because of others.
  void Grow(const Delta& delta);
  // A stream has handed that many of its prompt's scores to the connection, which counts them now.
  void NoteSent(size_t prompt_scores);

 private:
  ApiCall& call_;
  size_t scored_token_bytes_ = 0;  // 0: tokens have no scores worth counting.
  size_t written_prompt_score_bytes_ = 0;
  bool scores_are_reserved_ = false;

  std::mutex mutex_;
  size_t bytes_ = 0;
  size_t text_bytes_ = 0;  // Of those, for the replies' text.
};

}  // namespace culet::server
