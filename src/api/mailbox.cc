#include "api/mailbox.h"

#include <utility>

namespace culet::api {
namespace {

template <typename Condition>
bool Await(std::condition_variable& changed, std::unique_lock<std::mutex>& lock, Timeout timeout,
           Condition holds) {
  if (timeout) return changed.wait_for(lock, *timeout, holds);
  changed.wait(lock, holds);
  return true;
}

}  // namespace

void Mailbox::Post(ReplyEvent event) {
  const std::lock_guard lock(mutex_);
  if (Delta* delta = std::get_if<Delta>(&event.news)) {
    deltas_.push_back(std::move(*delta));
  } else {
    reply_ = std::move(std::get<Reply>(event.news));
    finished_.notify_all();
  }
  posted_.notify_all();
}

bool Mailbox::TakeDelta(Timeout timeout, std::optional<Delta>& delta) {
  delta.reset();
  std::unique_lock lock(mutex_);
  if (!Await(posted_, lock, timeout, [&] { return reply_ || !deltas_.empty(); })) return false;
  if (deltas_.empty()) return true;
  delta = std::move(deltas_.front());
  deltas_.pop_front();
  return true;
}

const Reply* Mailbox::AwaitReply(Timeout timeout) {
  std::unique_lock lock(mutex_);
  return Await(finished_, lock, timeout, [&] { return reply_.has_value(); }) ? &*reply_ : nullptr;
}

}  // namespace culet::api
