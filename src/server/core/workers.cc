#include "server/core/workers.h"

#include <system_error>

namespace culet::server {

Workers::Workers(int threads, int most) : most_(most) {
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { Work(); });
}

void Workers::Post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  if (stopped_) return;
  tasks_.push_back(std::move(task));
  changed_.notify_one();
  if (busy_ + tasks_.size() <= threads_.size() || threads_.size() >= most_) return;
  try {
    threads_.emplace_back([this] { Work(); });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): it waits for another.
  }
}

void Workers::Stop() {
  std::deque<std::function<void()>> dropped;
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    dropped.swap(tasks_);
    changed_.notify_all();
  }
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

int Workers::waiting() const {
  const std::lock_guard lock(mutex_);
  return static_cast<int>(tasks_.size());
}

void Workers::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopped_ || !tasks_.empty(); });
    if (stopped_) return;
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    ++busy_;
    lock.unlock();
    task();
    task = nullptr;  // What it owns may post as it goes.
    lock.lock();
    --busy_;
  }
}

}  // namespace culet::server
