// Threads for work that may hold up neither the connections nor the engine.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace culet::server {

class Workers {
 public:
  // Starts more than `threads`, up to `most`, when a task finds them all busy.
  explicit Workers(int threads, int most = 0);
  ~Workers() { Stop(); }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  // Tasks start in order, and must not throw.
  void Post(std::function<void()> task);
  // Waits for the running tasks. Those that wait, or are posted later, are dropped.
  void Stop();

  int waiting() const;

 private:
  void Work();

  const size_t most_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  size_t busy_ = 0;
  bool stopped_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace culet::server
