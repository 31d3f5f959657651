#include "cache/write_queue.h"

#include <exception>
#include <utility>

#include "base/log.h"

namespace culet {

WriteQueue::WriteQueue(size_t max_bytes) : max_bytes_(max_bytes), thread_([this] { Work(); }) {}

WriteQueue::~WriteQueue() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

bool WriteQueue::WaitForRoom(size_t bytes, Patience& patience) {
  std::unique_lock lock(mutex_);
  const auto has_room = [&] { return bytes_ + bytes <= max_bytes_; };
  if (patience == kEndlessPatience) changed_.wait(lock, has_room);
  if (has_room() || patience <= Patience::zero()) return has_room();
  const auto end = std::chrono::steady_clock::now() + patience;
  changed_.wait_until(lock, end, has_room);
  patience = end - std::chrono::steady_clock::now();
  return has_room();
}

void WriteQueue::Push(std::function<void()> task, size_t bytes) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back({std::move(task), bytes});
  bytes_ += bytes;
  ++unfinished_;
  changed_.notify_all();
}

bool WriteQueue::busy() const {
  const std::lock_guard lock(mutex_);
  return unfinished_ > 0;
}

void WriteQueue::WaitUntilIdle() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return unfinished_ == 0; });
}

void WriteQueue::Work() {
  bool failing = false;
  auto quiet_until = std::chrono::steady_clock::time_point::min();
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return closing_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    try {
      task.run();
      failing = failing && task.bytes == 0;
    } catch (const std::exception& error) {
      const auto now = std::chrono::steady_clock::now();
      if (!std::exchange(failing, true) && now >= quiet_until) {
        quiet_until = now + std::chrono::minutes(1);
        Warn("the disk cache is losing pages: {}", error.what());
      }
    }
    task.run = nullptr;
    lock.lock();
    bytes_ -= task.bytes;
    --unfinished_;
    changed_.notify_all();
  }
}

}  // namespace culet
