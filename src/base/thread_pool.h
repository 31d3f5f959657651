#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace culet {

// Seconds, by phase and then by task.
using TaskTimes = std::vector<std::vector<double>>;

// Memory that a phase's tasks read in order, in equal parts.
struct PhaseReads {
  const std::byte* data = nullptr;
  uint32_t task_bytes = 0;
  uint32_t tasks = 0;
};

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

  // What a later phase will read. After the next phase, a thread that has nothing to do fetches the
  // start of its range into its cache. It only prefetches, so the memory may be gone by then.
  void Expect(PhaseReads reads) { expected_ = reads; }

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

  class Fetcher;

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
  alignas(kApart) PhaseReads expected_;  // The calling thread's.
  alignas(kApart) std::atomic<uint32_t> phase_{0};
  // Published with the phase. Halves of two different ones would only fetch the wrong lines.
  std::atomic<uintptr_t> expected_data_{0};
  std::atomic<uint64_t> expected_sizes_{0};  // The tasks in the high half, their bytes in the low.
  alignas(kApart) std::atomic<int> unfinished_{0};
};

}  // namespace culet
