#include "server/core/turns.h"

#include <utility>

namespace culet::server {

void TurnTaker::Take() {
  constexpr std::chrono::milliseconds kShortTask{500};
  const auto now = std::chrono::steady_clock::now();
  if (first_piece_ == decltype(first_piece_)()) first_piece_ = now;
  if (now - first_piece_ < kShortTask) return;
  Leave();
  std::unique_lock lock(turns_.mutex_);
  const int64_t number = turns_.asked_++;
  turns_.changed_.wait(lock, [&] { return number < turns_.admitted_; });
  has_turn_ = true;
}

void TurnTaker::Leave() {
  if (!std::exchange(has_turn_, false)) return;
  const std::lock_guard lock(turns_.mutex_);
  ++turns_.admitted_;
  turns_.changed_.notify_all();
}

}  // namespace culet::server
