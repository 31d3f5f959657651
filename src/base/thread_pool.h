#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace culet {

// Seconds, by phase and then by task.
using TaskTimes = std::vector<std::vector<double>>;

// Runs phases of independent tasks. Each thread starts on its own range of a phase, so that it
// reads one stream of memory, and then takes what is left of the others'. A phase ends when its
// tasks are done, not when every thread has arrived: a thread that is not running holds up nothing.
class ThreadPool {
 public:
  // The calling thread is one of the `threads`.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return static_cast<int>(ranges_.size()); }

  // From now on the calling thread runs all tasks itself, and appends their times to `times`.
  void TimeTasks(TaskTimes* times) { task_times_ = times; }

  // Calls body(task, thread) once for each task in [0, tasks). `body` must not throw.
  template <typename Body>
  void Run(int tasks, const Body& body) {
    if (task_times_ == nullptr && (tasks <= 1 || threads() == 1)) {
      for (int task = 0; task < tasks; ++task) body(task, 0);
      return;
    }
    RunShared(tasks, &body, [](const void* context, int task, int thread) {
      (*static_cast<const Body*>(context))(task, thread);
    });
  }

 private:
  using Trampoline = void (*)(const void* context, int task, int thread);
  static constexpr int kApart = 128;  // Two cache lines, which CPUs fetch as a pair.

  struct alignas(kApart) Range {
    std::atomic<uint64_t> bounds{0};  // The end in the high half, the next task in the low.
  };

  void RunShared(int tasks, const void* context, Trampoline trampoline);
  void RunTimed(int tasks, const void* context, Trampoline trampoline);
  void TakeTasks(int thread);
  void Work(int thread);
  void Stop();

  std::vector<Range> ranges_;
  std::vector<std::thread> workers_;
  TaskTimes* task_times_ = nullptr;
  // Read only by a thread that holds a task, which keeps the phase from ending.
  const void* context_ = nullptr;
  Trampoline trampoline_ = nullptr;
  std::mutex sleep_mutex_;
  std::condition_variable wake_;
  std::atomic<int> sleepers_{0};
  std::atomic<bool> stopping_{false};
  alignas(kApart) std::atomic<uint32_t> phase_{0};
  alignas(kApart) std::atomic<int> unfinished_{0};
};

}  // namespace culet
