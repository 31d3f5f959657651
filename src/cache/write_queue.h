// Work for the disk, done in order on a thread of its own.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace culet {

// How much longer the disk may be waited for.
using Patience = std::chrono::steady_clock::duration;
inline constexpr Patience kEndlessPatience = Patience::max();

class WriteQueue {
 public:
  // Tasks may hold `max_bytes` between them.
  explicit WriteQueue(size_t max_bytes);
  // Finishes them all.
  ~WriteQueue();
  WriteQueue(const WriteQueue&) = delete;
  WriteQueue& operator=(const WriteQueue&) = delete;

  // Returns false if there is still none when `patience` is spent. Takes the wait from it.
  bool WaitForRoom(size_t bytes, Patience& patience);
  // A task that throws is lost. The first of a run of such failures gives a warning, at most one a
  // minute.
  void Push(std::function<void()> task, size_t bytes = 0);
  bool busy() const;
  void WaitUntilIdle();

 private:
  struct Task {
    std::function<void()> run;
    size_t bytes = 0;
  };

  void Work();

  const size_t max_bytes_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;
  size_t bytes_ = 0;  // The task under way counts too.
  size_t unfinished_ = 0;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace culet
