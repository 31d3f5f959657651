#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <random>
#include <thread>
#include <vector>

namespace culet {
namespace {

TEST(ThreadPool, RunsEveryTaskOnceInEveryPhase) {
  for (const int threads : {1, 2, 5, 64}) {
    ThreadPool pool(threads);
    std::mt19937 random(threads);
    for (int phase = 0; phase < 300; ++phase) {
      std::vector<int> runs(random() % 200);
      pool.Run(static_cast<int>(runs.size()), [&](int task, int) { ++runs[task]; });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1)) << threads << " threads";
    }
  }
}

TEST(ThreadPool, NoTwoRunningTasksShareAThreadIndex) {
  ThreadPool pool(4);
  std::vector<std::atomic<int>> inside(4);
  std::atomic<bool> shared = false;
  pool.Run(2000, [&](int, int thread) {
    if (++inside.at(thread) != 1) shared = true;
    std::this_thread::yield();
    --inside[thread];
  });
  EXPECT_FALSE(shared);
}

TEST(ThreadPool, OthersTakeTheTasksOfAStuckThreadEvenAfterSleeping) {
  ThreadPool pool(2);
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
  constexpr int kTasks = 100;
  std::atomic<int> done = 0;
  std::atomic<bool> gave_up = false;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  pool.Run(kTasks, [&](int task, int) {
    while (task == 0 && done < kTasks - 1 && !gave_up) {
      gave_up = std::chrono::steady_clock::now() > deadline;
      std::this_thread::yield();
    }
    ++done;
  });
  EXPECT_FALSE(gave_up);
}

TEST(ThreadPool, WhatIsExpectedMayBeFreedOrNeverCome) {
  ThreadPool pool(3);
  std::mt19937 random(1);
  for (int phase = 0; phase < 300; ++phase) {
    const uint32_t tasks = random() % 8;
    const uint32_t task_bytes = random() % 100'000;
    pool.Expect({std::vector<std::byte>(size_t{tasks} * task_bytes).data(), task_bytes, tasks});
    std::vector<int> runs(random() % 8);
    pool.Run(static_cast<int>(runs.size()), [&](int task, int) { ++runs[task]; });
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
  }
}

TEST(ThreadPool, TimesEachTaskOfEachPhase) {
  ThreadPool pool(1);
  TaskTimes times;
  pool.TimeTasks(&times);
  int runs = 0;
  for (const int tasks : {3, 1}) pool.Run(tasks, [&](int, int) { ++runs; });
  EXPECT_EQ(runs, 4);
  ASSERT_EQ(times.size(), 2);
  EXPECT_EQ(times[0].size(), 3);
  EXPECT_EQ(times[1].size(), 1);
}

}  // namespace
}  // namespace culet
