// Carries a request's deltas and reply from the engine's thread to the caller's.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "frontend/reply_events.h"

namespace culet::api {

using Timeout = std::optional<std::chrono::milliseconds>;  // Unset: for ever.

class Mailbox {
 public:
  void Post(ReplyEvent event);

  // False if the time ran out. `delta` is left empty after the last one.
  bool TakeDelta(Timeout timeout, std::optional<Delta>& delta);
  // Null if the time ran out. The reply never changes again.
  const Reply* AwaitReply(Timeout timeout);

 private:
  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable finished_;  // So that waiting for a reply costs no wake-up per token.
  std::deque<Delta> deltas_;
  std::optional<Reply> reply_;
};

}  // namespace culet::api
