#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <system_error>

#include "base/error.h"

namespace culet {
namespace {

constexpr int kSpinsBeforeYield = 256;
// Longer than the gap between two decode steps.
constexpr std::chrono::milliseconds kPatience{2};

// Spins a little, yields, and tells whether `ready` came true.
template <typename Ready>
bool SpinBriefly(const Ready& ready) {
  for (int spin = 0; spin < kSpinsBeforeYield; ++spin) {
    if (ready()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
  std::this_thread::yield();
  return ready();
}

}  // namespace

// Keeps the memory busy while a thread waits, as during the row operations of one sequence.
class ThreadPool::Fetcher {
 public:
  void Aim(const ThreadPool& pool, uint64_t thread) {
    const uintptr_t data = pool.expected_data_.load(std::memory_order_relaxed);
    if (data == data_) return;
    const uint64_t sizes = pool.expected_sizes_.load(std::memory_order_relaxed);
    const auto start_of = [&](uint64_t range) {
      return (sizes >> 32) * range / pool.ranges_.size() * static_cast<uint32_t>(sizes);
    };
    data_ = data;
    next_ = start_of(thread);
    end_ = std::min(start_of(thread + 1), next_ + kMostBytes);
  }

  template <typename Ready>
  void FetchUntil(const Ready& ready) {
    for (; next_ < end_ && !ready(); next_ += kTurnBytes) {
      for (size_t line = 0; line < kTurnBytes; line += 64) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the memory may be gone.
        __builtin_prefetch(reinterpret_cast<const void*>(data_ + next_ + line), 0, 2);
      }
    }
  }

 private:
  static constexpr size_t kTurnBytes = 256;
  static constexpr uint64_t kMostBytes = 128 << 10;  // Half of a small second-level cache.

  uintptr_t data_ = 0;
  uint64_t next_ = 0;
  uint64_t end_ = 0;
};

ThreadPool::ThreadPool(int threads) : ranges_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread] { Work(thread); });
    }
  } catch (const std::system_error& error) {
    Stop();
    Fail("cannot start {} threads: {}; lower {}", threads, error.what(), Spell("threads"));
  }
}

ThreadPool::~ThreadPool() { Stop(); }

void ThreadPool::Stop() {
  {
    const std::lock_guard lock(sleep_mutex_);
    stopping_ = true;
    ++phase_;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::RunTimed(int tasks, const void* context, Trampoline trampoline) {
  std::vector<double>& times = task_times_->emplace_back(tasks);
  auto start = std::chrono::steady_clock::now();
  for (int task = 0; task < tasks; ++task) {
    trampoline(context, task, 0);
    const auto end = std::chrono::steady_clock::now();
    times[task] = std::chrono::duration<double>(end - start).count();
    start = end;
  }
}

void ThreadPool::RunShared(int tasks, const void* context, Trampoline trampoline) {
  if (task_times_ != nullptr) return RunTimed(tasks, context, trampoline);
  context_ = context;
  trampoline_ = trampoline;
  unfinished_.store(tasks, std::memory_order_relaxed);
  const uint64_t count = ranges_.size();
  for (uint64_t thread = 0; thread < count; ++thread) {
    const uint64_t begin = tasks * thread / count;
    const uint64_t end = tasks * (thread + 1) / count;
    ranges_[thread].bounds.store(end << 32 | begin, std::memory_order_release);
  }
  expected_sizes_.store(uint64_t{expected_.tasks} << 32 | expected_.task_bytes,
                        std::memory_order_relaxed);
  expected_data_.store(reinterpret_cast<uintptr_t>(expected_.data), std::memory_order_relaxed);
  ++phase_;
  if (sleepers_ > 0) {
    const std::lock_guard lock(sleep_mutex_);
    wake_.notify_all();
  }
  TakeTasks(0);
  const auto is_done = [this] { return unfinished_.load(std::memory_order_acquire) == 0; };
  Fetcher fetcher;
  fetcher.Aim(*this, 0);
  fetcher.FetchUntil(is_done);
  while (!SpinBriefly(is_done)) {
  }
}

void ThreadPool::TakeTasks(int thread) {
  int done = 0;
  for (int offset = 0; offset < threads(); ++offset) {
    std::atomic<uint64_t>& bounds = ranges_[(thread + offset) % threads()].bounds;
    uint64_t seen = bounds.load(std::memory_order_relaxed);
    while (static_cast<uint32_t>(seen) < seen >> 32) {
      if (!bounds.compare_exchange_weak(seen, seen + 1, std::memory_order_acquire)) continue;
      trampoline_(context_, static_cast<int>(static_cast<uint32_t>(seen)), thread);
      ++done;
      ++seen;
    }
  }
  if (done > 0) unfinished_.fetch_sub(done, std::memory_order_release);
}

void ThreadPool::Work(int thread) {
  uint32_t seen = 0;
  const auto has_news = [&] { return phase_ != seen; };
  Fetcher fetcher;
  while (true) {
    fetcher.FetchUntil(has_news);
    const auto bedtime = std::chrono::steady_clock::now() + kPatience;
    while (!SpinBriefly(has_news)) {
      if (std::chrono::steady_clock::now() < bedtime) continue;
      std::unique_lock lock(sleep_mutex_);
      ++sleepers_;
      wake_.wait(lock, has_news);
      --sleepers_;
    }
    seen = phase_;
    if (stopping_) return;
    fetcher.Aim(*this, thread);
    TakeTasks(thread);
  }
}

}  // namespace culet
