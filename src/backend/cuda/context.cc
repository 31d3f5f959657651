#include "backend/cuda/context.h"

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

#include "backend/cuda/kernel_code.h"
#include "base/memory.h"

namespace culet::cuda {
namespace {

// What every GPU since Ampere lets a block have.
constexpr int kMostSharedBytes = 99 << 10;

api::Address AddressOf(const char* device) { return reinterpret_cast<uintptr_t>(device); }

}  // namespace

#define CULET_CALL(...) CULET_CUDA_CALL(card_.name, __VA_ARGS__)

Card::Card(int ordinal) : name(fmt::format("cuda:{}", ordinal)) {
  CULET_CUDA_CALL(name, cuDriverGetVersion, &driver);
  CULET_CUDA_CALL(name, cuDeviceGet, &handle, ordinal);
  std::array<char, 256> text = {};
  CULET_CUDA_CALL(name, cuDeviceGetName, text.data(), text.size() - 1, handle);
  description = text.data();
  const auto attribute = [this](int which) {
    int value = 0;
    CULET_CUDA_CALL(name, cuDeviceGetAttribute, &value, which, handle);
    return value;
  };
  capability = 10 * attribute(api::kCapabilityMajor) + attribute(api::kCapabilityMinor);
  processors = attribute(api::kProcessorCount);
  is_integrated = attribute(api::kIntegrated) != 0;
}

Context::Current::Current(const Context& context) {
  const Card& card = context.card_;
  if (context.handle_ == nullptr) {
    CULET_CUDA_CALL(card.name, cuDevicePrimaryCtxRetain, &context.handle_, card.handle);
  }
  CULET_CUDA_CALL(card.name, cuCtxPushCurrent_v2, context.handle_);
}

Context::Current::~Current() {
  api::CuContext popped = nullptr;
  Driver().cuCtxPopCurrent_v2(&popped);
}

Context::Context(Card card) : card_(std::move(card)) {}

Context::~Context() {
  modules_.clear();
  stream_.reset();
  if (handle_ != nullptr) Driver().cuDevicePrimaryCtxRelease_v2(card_.handle);
}

template <typename T, typename Release>
std::shared_ptr<T> Context::Own(T* resource, Release release) {
  return {resource, [this, release](T* owned) {
            if (Driver().cuCtxPushCurrent_v2(handle_) != api::kSuccess) return;
            // Queued work may still use it.
            if (stream_ != nullptr) Driver().cuStreamSynchronize(stream_.get());
            release(owned);
            api::CuContext popped = nullptr;
            Driver().cuCtxPopCurrent_v2(&popped);
          }};
}

api::CuStream Context::Stream() {
  if (stream_ == nullptr) {
    api::CuStream stream = nullptr;
    CULET_CALL(cuStreamCreate, &stream, api::kStreamNonBlocking);
    stream_ = Own(stream, Driver().cuStreamDestroy_v2);
  }
  return stream_.get();
}

DeviceMemory Context::Allocate(size_t bytes) {
  if (bytes == 0) return nullptr;
  const Current current(*this);
  api::Address address = 0;
  Check(Driver().cuMemAlloc_v2(&address, bytes),
        fmt::format("cuMemAlloc of {}", HumanBytes(bytes)).c_str(), card_.name);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): kernels take it as a pointer.
  return Own(reinterpret_cast<char*>(address),
             [](char* memory) { Driver().cuMemFree_v2(AddressOf(memory)); });
}

PinnedMemory Context::Pin(size_t bytes) {
  if (bytes == 0) return nullptr;
  const Current current(*this);
  void* memory = nullptr;
  CULET_CALL(cuMemHostAlloc, &memory, bytes, 0);
  return Own(static_cast<char*>(memory), Driver().cuMemFreeHost);
}

api::CuFunction Context::Find(KernelName kernel) {
  if (const auto found = functions_.find(kernel.name); found != functions_.end()) {
    return found->second;
  }
  const Current current(*this);
  std::shared_ptr<api::ModuleHandle>& module = modules_[kernel.module];
  if (module == nullptr) {
    std::array<char, 1024> log = {};
    int options[] = {api::kJitErrorLog, api::kJitErrorLogBytes};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes every option's value so.
    void* values[] = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
    api::CuModule loaded = nullptr;
    const api::Result result = Driver().cuModuleLoadDataEx(
        &loaded, ModuleCode(kernel.module, card_.capability).c_str(), 2, options, values);
    const std::string complaint = log[0] != 0 ? fmt::format(" [{}]", log.data()) : "";
    Check(result, fmt::format("cuModuleLoadDataEx of {}{}", kernel.module, complaint).c_str(),
          card_.name);
    module = Own(loaded, Driver().cuModuleUnload);
  }
  api::CuFunction function = nullptr;
  CULET_CALL(cuModuleGetFunction, &function, module.get(), kernel.name);
  CULET_CALL(cuFuncSetAttribute, function, api::kMaxDynamicSharedBytes, kMostSharedBytes);
  return functions_[kernel.name] = function;
}

void Context::Upload(char* to, const void* from, size_t bytes) {
  const Current current(*this);
  if (bytes > 0) CULET_CALL(cuMemcpyHtoDAsync_v2, AddressOf(to), from, bytes, Stream());
}

void Context::Download(void* to, const char* from, size_t bytes) {
  const Current current(*this);
  if (bytes > 0) CULET_CALL(cuMemcpyDtoHAsync_v2, to, AddressOf(from), bytes, Stream());
}

void Context::Copy(char* to, const char* from, size_t bytes) {
  const Current current(*this);
  if (bytes > 0) CULET_CALL(cuMemcpyDtoDAsync_v2, AddressOf(to), AddressOf(from), bytes, Stream());
}

void Context::Run(std::span<const Launch> launches, bool overlap) {
  const Current current(*this);
  api::LaunchAttribute early = {api::kMayStartEarly, {1}};
  for (const Launch& launch : launches) {
    // The first follows a copy, for which a kernel has no way to wait.
    const bool starts_early = overlap && overlaps_kernels() && &launch != launches.data();
    const api::LaunchConfig config = {
        .grid = {static_cast<unsigned>(launch.grid_x), static_cast<unsigned>(launch.grid_y), 1},
        .block = {static_cast<unsigned>(launch.threads), 1, 1},
        .shared_bytes = static_cast<unsigned>(launch.shared_bytes),
        .stream = Stream(),
        .attributes = starts_early ? &early : nullptr,
        .attribute_count = starts_early ? 1U : 0U};
    void* arguments = const_cast<void*>(
        std::visit([](const auto& own) -> const void* { return &own; }, launch.arguments));
    CULET_CALL(cuLaunchKernelEx, &config, Find(launch.kernel), &arguments, nullptr);
  }
}

void Context::Run(const RecordedGraph& graph) {
  const Current current(*this);
  CULET_CALL(cuGraphLaunch, graph.get(), Stream());
}

void Context::Mark(const Event& event) {
  const Current current(*this);
  CULET_CALL(cuEventRecord, event.get(), Stream());
}

RecordedGraph Context::Record(std::span<const Launch> launches, bool overlap) {
  const Current current(*this);
  for (const Launch& launch : launches) Find(launch.kernel);  // Not during a capture.
  api::CuGraph recorded = nullptr;
  CULET_CALL(cuStreamBeginCapture_v2, Stream(), api::kCaptureThreadLocal);
  try {
    Run(launches, overlap);
  } catch (const std::exception&) {  // The stream would take no more work.
    if (Driver().cuStreamEndCapture(Stream(), &recorded) == api::kSuccess) {
      Driver().cuGraphDestroy(recorded);
    }
    throw;
  }
  CULET_CALL(cuStreamEndCapture, Stream(), &recorded);
  api::CuGraphExec graph = nullptr;
  const api::Result result = Driver().cuGraphInstantiateWithFlags(&graph, recorded, 0);
  Driver().cuGraphDestroy(recorded);
  Check(result, "cuGraphInstantiateWithFlags", card_.name);
  return Own(graph, Driver().cuGraphExecDestroy);
}

Event Context::NewEvent(bool is_timed) {
  const Current current(*this);
  api::CuEvent event = nullptr;
  CULET_CALL(cuEventCreate, &event, is_timed ? 0 : api::kEventWithoutTiming);
  return Own(event, Driver().cuEventDestroy_v2);
}

void Context::Wait() {
  const Current current(*this);
  CULET_CALL(cuStreamSynchronize, Stream());
}

void Context::Wait(const Event& event) {
  const Current current(*this);
  CULET_CALL(cuEventSynchronize, event.get());
}

double Context::SecondsBetween(const Event& first, const Event& last) {
  const Current current(*this);
  float milliseconds = 0;
  CULET_CALL(cuEventElapsedTime, &milliseconds, first.get(), last.get());
  return milliseconds / 1e3;
}

#undef CULET_CALL

}  // namespace culet::cuda
