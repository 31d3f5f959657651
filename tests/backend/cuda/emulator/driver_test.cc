#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "backend/cuda/emulator/fixture.h"

namespace culet::cuda {
namespace {

// Asks Linux to read it, which gives an error in place of a signal, and which no sanitizer sees.
bool HostCanRead(const void* at) {
  int ends[2];
  EXPECT_EQ(pipe(ends), 0);
  const bool can = syscall(SYS_write, ends[1], at, 1) == 1;
  for (const int end : ends) close(end);
  return can;
}

TEST(EmulatorDeathTest, NeedsInitFirst) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, in which nothing has called it.
  int count = 0;
  EXPECT_EXIT(_exit(Library().cuDeviceGetCount(&count)), testing::ExitedWithCode(3), "cuInit");
}

TEST_F(Emulator, ExportsEveryFunction){
#define CULET_EXPECT(name, parameters) EXPECT_NE(name, nullptr);
    CULET_CUDA_FUNCTIONS(CULET_EXPECT)
#undef CULET_EXPECT
}

TEST_F(Emulator, DescribesTheMachineThatItIsToldToBe) {
  const auto attribute = [&](int which) {
    int value = 0;
    Ok(cuDeviceGetAttribute(&value, which, 0));
    return value;
  };
  char name[64];
  Ok(cuDeviceGetName(name, sizeof name, 0));
  EXPECT_STREQ(name, "Culet's CUDA emulator");
  EXPECT_EQ(attribute(api::kProcessorCount), 4);
  EXPECT_EQ(attribute(api::kCapabilityMajor), 9);
  Set("ARCH", "121");
  EXPECT_EQ(attribute(api::kCapabilityMajor), 12);
  EXPECT_EQ(attribute(api::kCapabilityMinor), 1);

  int value = 0;
  Set("DRIVER", "11080");
  Ok(cuDriverGetVersion(&value));
  EXPECT_EQ(value, 11080);
  EXPECT_EQ(cuDeviceGet(&value, 1), 101);
  Set("DEVICES", "2");
  Ok(cuDeviceGet(&value, 1));
  Set("DEVICES", "0");
  EXPECT_EQ(cuInit(0), api::kNoDevice);
}

TEST_F(Emulator, NamesErrors) {
  const char* name = nullptr;
  Ok(cuGetErrorName(2, &name));
  EXPECT_STREQ(name, "CUDA_ERROR_OUT_OF_MEMORY");
  EXPECT_EQ(cuGetErrorString(12345, &name), 1);
  EXPECT_EQ(name, nullptr);
}

TEST_F(Emulator, EachThreadNeedsItsOwnCurrentContext) {
  std::thread([&] {
    EXPECT_EQ(cuStreamSynchronize(stream_), 201);
    Ok(cuCtxPushCurrent_v2(context_));
    Ok(cuStreamSynchronize(stream_));
    Ok(cuCtxPopCurrent_v2(nullptr));
    EXPECT_EQ(cuCtxPopCurrent_v2(nullptr), 201);
  }).join();
}

TEST_F(Emulator, TheLastReleaseFreesEverything) {
  const auto counts = [&] {
    return std::vector{culet_emulator_count("device bytes"), culet_emulator_count("pinned bytes"),
                       culet_emulator_count("handles")};
  };
  Allocate(100);
  Pinned(10);
  Ok(cuDevicePrimaryCtxRetain(&context_, 0));
  Ok(cuDevicePrimaryCtxRelease_v2(0));
  EXPECT_THAT(counts(), testing::ElementsAre(100, 40, 2));
  Ok(cuDevicePrimaryCtxRelease_v2(0));
  EXPECT_THAT(counts(), testing::Each(0));
  EXPECT_EQ(cuDevicePrimaryCtxRelease_v2(0), 201);
  EXPECT_EQ(cuStreamSynchronize(stream_), 709);
  Ok(cuDevicePrimaryCtxRetain(&context_, 0));
  EXPECT_EQ(cuStreamSynchronize(stream_), 400);
}

TEST_F(Emulator, FreshMemoryIsNansAndOutOfTheHostsReach) {
  constexpr size_t kCount = size_t{3} << 29;  // 6 GiB
  int* const device = static_cast<int*>(Allocate(kCount * sizeof(int) + 4));
  EXPECT_EQ(AddressOf(device) % 256, 0U);
  EXPECT_FALSE(HostCanRead(device));
  Ok(Launch("Add", {device, device + kCount - 32, 0, 5}));
  EXPECT_THAT(Download(device + 31, 2), testing::ElementsAre(4, -1));
  EXPECT_FALSE(HostCanRead(device));
  const int* const pinned = Pinned(64);
  EXPECT_EQ(pinned[63], -1);
  EXPECT_TRUE(HostCanRead(pinned));
  EXPECT_FALSE(HostCanRead(pinned + 64));
}

TEST_F(Emulator, RunsOutOfMemory) {
  Set("MEMORY", "1000");
  const api::Address first = AddressOf(Allocate(600));
  size_t free = 0, total = 0;
  Ok(cuMemGetInfo_v2(&free, &total));
  EXPECT_EQ(std::pair(free, total), (std::pair<size_t, size_t>(400, 1000)));
  api::Address second = 0;
  EXPECT_EQ(cuMemAlloc_v2(&second, 401), api::kOutOfMemory);
  EXPECT_EQ(cuMemAlloc_v2(&second, 0), 1);
  EXPECT_EQ(cuMemFree_v2(first + 256), 1);
  Ok(cuMemFree_v2(first));
  EXPECT_EQ(cuMemFree_v2(first), 1);
  Ok(cuMemAlloc_v2(&second, 1000));
}

TEST_F(Emulator, CopiesStayInsideOneAllocation) {
  void* const memory = Allocate(100);
  const api::Address device = AddressOf(memory);
  char host[128] = {};
  EXPECT_EQ(cuMemcpyHtoDAsync_v2(device + 1, host, 100, stream_), 1);
  EXPECT_EQ(cuMemcpyDtoHAsync_v2(host, device - 1, 2, stream_), 1);
  EXPECT_EQ(cuMemcpyDtoHAsync_v2(Pinned(2), device, 9, stream_), 1);
  EXPECT_EQ(cuMemcpyDtoHAsync_v2(memory, device, 4, stream_), 1);
  EXPECT_EQ(cuMemcpyDtoDAsync_v2(device + 60, device, 50, stream_), 1);
  EXPECT_EQ(cuMemcpyDtoDAsync_v2(device + 10, device, 50, stream_), 1);
  Ok(cuMemcpyHtoDAsync_v2(device, host, 50, stream_));
  Ok(cuMemcpyDtoDAsync_v2(device + 50, device, 50, stream_));
  EXPECT_THAT(Download(memory, 25), testing::Each(0));
}

TEST_F(Emulator, PinnedMemoryIsReadLateAndPageableMemoryAtOnce) {
  void* const device = Allocate(8);
  int* const pinned = Pinned(1);
  int pageable = *pinned = 1;
  Ok(cuMemcpyHtoDAsync_v2(AddressOf(device), pinned, 4, stream_));
  Ok(cuMemcpyHtoDAsync_v2(AddressOf(device) + 4, &pageable, 4, stream_));
  pageable = *pinned = 2;
  EXPECT_THAT(Download(device, 2), testing::ElementsAre(2, 1));
}

TEST_F(Emulator, WorkRunsOnlyAsFarAsItIsWaitedFor) {
  void* const device = Upload(std::vector<int>(32));
  int* const results = Pinned(3);
  api::CuEvent events[3];
  for (int i = 0; i < 3; ++i) {
    Ok(Launch("Add", {device, device, 0, 1}));
    Ok(cuMemcpyDtoHAsync_v2(results + i, AddressOf(device), 4, stream_));
    Ok(cuEventCreate(&events[i], i == 2 ? api::kEventWithoutTiming : 0));
    Ok(cuEventRecord(events[i], stream_));
  }
  const auto seen = [&] { return std::vector(results, results + 3); };
  float milliseconds = 0;
  Ok(cuStreamSynchronize(nullptr));
  EXPECT_THAT(seen(), testing::Each(-1));
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, events[0], events[1]), 600);
  Ok(cuEventSynchronize(events[1]));
  Ok(cuEventSynchronize(events[0]));
  EXPECT_THAT(seen(), testing::ElementsAre(1, 2, -1));
  Ok(cuEventElapsedTime(&milliseconds, events[0], events[1]));
  EXPECT_GT(milliseconds, 0);
  Ok(cuStreamDestroy_v2(stream_));
  Ok(cuMemFree_v2(AddressOf(device)));
  EXPECT_THAT(seen(), testing::ElementsAre(1, 2, 3));
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, events[0], events[2]), 400);
}

TEST_F(Emulator, RefusesLaunchesBeyondTheLimits) {
  for (const api::LaunchConfig& config : {Shape(0, 32),
                                          Shape(1U << 31, 32),
                                          Shape(1, 0),
                                          Shape(1, 48),
                                          Shape(1, 1056),
                                          Shape(1, 32, (48 << 10) + 1),
                                          {{1, 65536, 1}, {32, 1, 1}},
                                          {{1, 1, 2}, {32, 1, 1}},
                                          {{1, 1, 1}, {32, 2, 1}}}) {
    EXPECT_EQ(Launch("Nothing", {}, config), 1);
  }
  Ok(Launch("Nothing", {}, Shape(1, 1024, 48 << 10)));
  Ok(Launch("Narrow", {}, Shape(1, 64)));
  EXPECT_EQ(Launch("Narrow", {}, Shape(1, 96)), 1);
  EXPECT_EQ(Launch("TooManyArguments"), 1);
  Ok(cuStreamSynchronize(stream_));
}

TEST_F(Emulator, EachArchitectureHasItsSharedMemory) {
  for (const auto& [architecture, kibibytes] :
       {std::pair{"80", 163}, {"86", 99}, {"89", 99}, {"90", 227}, {"120", 99}}) {
    Set("ARCH", architecture);
    const int bytes = kibibytes << 10;
    EXPECT_EQ(cuFuncSetAttribute(Find("Nothing"), api::kMaxDynamicSharedBytes, bytes + 1), 1);
    Ok(cuFuncSetAttribute(Find("Nothing"), api::kMaxDynamicSharedBytes, bytes));
    Ok(Launch("Nothing", {}, Shape(1, 32, bytes)));
    EXPECT_EQ(Launch("Nothing", {}, Shape(1, 32, bytes + 1)), 1);
    EXPECT_EQ(Launch("Narrow", {}, Shape(1, 32, bytes)), 1);
  }
  Ok(cuStreamSynchronize(stream_));
}

TEST_F(Emulator, AnEarlyStartNeedsSm90AndAWait) {
  Set("ARCH", "89");
  EXPECT_EQ(Launch("Nothing", {}, Early(Shape(1, 32))), 801);
  Set("ARCH", "90");
  Ok(Launch("Nothing", {}, Early(Shape(1, 32))));
  Ok(cuModuleLoadDataEx(&module_, Ptx(80, "// griddepcontrol.wait;").c_str(), 0, nullptr, nullptr));
  EXPECT_EQ(Launch("Nothing", {}, Early(Shape(1, 32))), 801);
}

TEST_F(Emulator, LoadsOnlyPtxThatTheDeviceCanRun) {
  char log[80] = "";
  const auto load = [&](const std::string& ptx) {
    int options[] = {api::kJitErrorLog, api::kJitErrorLogBytes};
    void* values[] = {log, std::bit_cast<void*>(sizeof log)};
    return cuModuleLoadDataEx(&module_, ptx.c_str(), 2, options, values);
  };
  EXPECT_EQ(load("not PTX"), 200);
  EXPECT_EQ(load(Ptx(80)), 218);
  EXPECT_EQ(load(Ptx(120)), 218);
  EXPECT_THAT(log, testing::HasSubstr("sm_120"));
  Set("DRIVER", "11070");
  EXPECT_EQ(load(Ptx()), api::kUnsupportedPtx);

  Ok(load(".target sm_80\n.entry Add(\n.entry NotCompiled(\n.entry NarrowToo("));
  api::CuFunction function = nullptr;
  EXPECT_EQ(cuModuleGetFunction(&function, module_, "Narrow"), 500);
  EXPECT_EQ(cuModuleGetFunction(&function, module_, "NotCompiled"), 500);
  function = Find("Add");
  Ok(cuModuleUnload(module_));
  EXPECT_EQ(cuFuncSetAttribute(function, api::kMaxDynamicSharedBytes, 0), 400);
}

TEST_F(Emulator, AGraphRunsOnlyWhenLaunched) {
  void* const device = Allocate(32 * sizeof(int));
  int* const pinned = Pinned(32);
  const long launches = culet_emulator_count("cuLaunchKernelEx");
  api::CuGraph graph = nullptr;
  api::CuGraphExec executable = nullptr;
  Ok(cuStreamBeginCapture_v2(stream_, api::kCaptureThreadLocal));
  Ok(cuMemcpyHtoDAsync_v2(AddressOf(device), pinned, 32 * sizeof(int), stream_));
  for (const int addend : {1, 10}) Ok(Launch("Add", {device, device, 0, addend}));
  Ok(cuMemcpyDtoHAsync_v2(pinned, AddressOf(device), 32 * sizeof(int), stream_));
  Ok(cuStreamEndCapture(stream_, &graph));
  Ok(cuGraphInstantiateWithFlags(&executable, graph, 0));
  EXPECT_EQ(culet_emulator_count("handles"), 4);
  Ok(cuGraphDestroy(graph));
  EXPECT_EQ(Download(device, 1)[0], -1);

  for (int i = 0; i < 2; ++i) Ok(cuGraphLaunch(executable, stream_));
  pinned[5] = 100;
  Ok(cuStreamSynchronize(stream_));
  EXPECT_EQ(pinned[5], 122);
  EXPECT_EQ(culet_emulator_count("cuLaunchKernelEx"), launches + 2);

  Ok(cuMemFreeHost(pinned));
  Ok(cuGraphLaunch(executable, stream_));
  Ok(cuGraphExecDestroy(executable));
  EXPECT_EQ(cuStreamSynchronize(stream_), 700);
}

TEST_F(Emulator, ForbiddenCallsSpoilACapture) {
  api::Address device = AddressOf(Allocate(4));
  void* pinned = Pinned(1);
  int pageable = 0;
  api::CuEvent event = nullptr;
  Ok(cuEventCreate(&event, 0));
  const std::pair<api::Result, std::function<api::Result()>> calls[] = {
      {900, [&] { return cuMemAlloc_v2(&device, 4); }},
      {900, [&] { return cuMemFree_v2(device); }},
      {900, [&] { return cuMemHostAlloc(&pinned, 4, 0); }},
      {900, [&] { return cuMemFreeHost(pinned); }},
      {900, [&] { return cuStreamSynchronize(stream_); }},
      {900, [&] { return cuEventSynchronize(event); }},
      {900, [&] { return cuModuleUnload(module_); }},
      {900, [&] { return cuMemcpyHtoDAsync_v2(device, &pageable, 4, stream_); }},
      {900, [&] { return cuMemcpyDtoHAsync_v2(&pageable, device, 4, stream_); }},
      {907, [&] { return cuEventRecord(event, stream_) + cuEventSynchronize(event); }},
      {1, [&] { return Launch("Nothing", {}, Shape(0, 32)); }},
  };
  for (const auto& [code, call] : calls) {
    api::CuGraph graph = nullptr;
    Ok(cuStreamBeginCapture_v2(stream_, api::kCaptureThreadLocal));
    EXPECT_EQ(call(), code);
    EXPECT_EQ(Launch("Nothing"), 901);
    EXPECT_EQ(cuStreamEndCapture(stream_, &graph), 901);
    Ok(cuStreamSynchronize(stream_));
  }
}

TEST_F(Emulator, ACaptureBelongsToItsThread) {
  const auto elsewhere = [&](const std::function<void()>& calls) {
    std::thread([&] {
      Ok(cuCtxPushCurrent_v2(context_));
      calls();
    }).join();
  };
  api::CuGraph graph = nullptr;
  EXPECT_EQ(cuStreamEndCapture(stream_, &graph), 401);
  EXPECT_EQ(cuStreamBeginCapture_v2(nullptr, api::kCaptureThreadLocal), 900);
  Ok(cuStreamBeginCapture_v2(stream_, api::kCaptureThreadLocal));
  EXPECT_EQ(cuStreamBeginCapture_v2(stream_, api::kCaptureThreadLocal), 401);
  elsewhere([&] { Allocate(4); });
  Ok(Launch("Nothing"));
  elsewhere([&] { EXPECT_EQ(cuStreamEndCapture(stream_, &graph), 908); });
}

TEST_F(Emulator, ThreadsMayCallAtOnce) {
  std::vector<void*> data(4);
  std::ranges::generate(data, [&] { return Upload(std::vector<int>(64)); });
  std::vector<std::jthread> threads;
  threads.reserve(data.size());
  for (void* own : data) {
    threads.emplace_back([this, own] {
      Ok(cuCtxPushCurrent_v2(context_));
      for (int i = 1; i <= 50; ++i) {
        Ok(Launch("Add", {own, own, 0, 1}, Early(Shape(2, 32))));
        EXPECT_THAT(Download(own, 64), testing::Each(i));
      }
    });
  }
}

TEST_F(Emulator, FailsTheCallsThatItIsToldTo) {
  const auto results_with = [&](const char* setting) {
    Set("FAIL", setting);
    return std::vector{cuInit(0), cuStreamSynchronize(stream_), cuInit(0), cuInit(0)};
  };
  const long calls = culet_emulator_count("*");
  EXPECT_THAT(results_with("cuInit:2"), testing::ElementsAre(0, 0, 999, 0));
  EXPECT_THAT(results_with("cuInit:2"), testing::Each(0));
  EXPECT_THAT(results_with("cuInit:2+:803"), testing::ElementsAre(0, 0, 803, 803));
  EXPECT_THAT(results_with("*:2:2"), testing::ElementsAre(0, 2, 0, 0));
  EXPECT_THAT(results_with("cuInit"), testing::Each(0));
  EXPECT_EQ(culet_emulator_count("*"), calls + 20);
  EXPECT_EQ(culet_emulator_count("cuMisspelt"), -1);

  api::CuGraph graph = nullptr;
  Set("FAIL", "cuStreamEndCapture:1");
  Ok(cuStreamBeginCapture_v2(stream_, api::kCaptureThreadLocal));
  EXPECT_EQ(cuStreamEndCapture(stream_, &graph), 999);
  Ok(cuStreamSynchronize(stream_));
}

}  // namespace
}  // namespace culet::cuda
