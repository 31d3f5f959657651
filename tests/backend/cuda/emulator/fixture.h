#pragma once

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include "backend/cuda/driver_api.h"
#include "backend/cuda/emulator/arguments.h"

namespace culet::cuda {

struct Library : api::Functions {
  Library() {
    void* const file = dlopen(CULET_EMULATOR_FILE, RTLD_NOW);
    if (!file) throw std::runtime_error(dlerror());
#define CULET_LOAD(name, parameters) name = reinterpret_cast<decltype(name)>(dlsym(file, #name));
    CULET_CUDA_FUNCTIONS(CULET_LOAD)
    CULET_LOAD(culet_emulator_count, )
#undef CULET_LOAD
  }

  long (*culet_emulator_count)(const char*) = nullptr;
};

inline void Ok(api::Result result) { EXPECT_EQ(result, api::kSuccess); }

// A context, a stream and the module of kernels.cu.
class Emulator : public testing::Test, public Library {
 protected:
  static std::string Ptx(int target = 90, const std::string& body = "griddepcontrol.wait;") {
    std::string ptx = ".version 7.8\n.target sm_" + std::to_string(target) + "\n";
    for (const char* name : {"Nothing", "Narrow", "TooManyArguments", "Add", "WaitUnevenly", "Swap",
                             "ListBlocks", "CountThreads", "CopyInGroups", "Product",
                             "TransposeTile", "SumLanes", "Scalars", "Misbehave"}) {
      ptx += std::string(".visible .entry ") + name + "(\n)\n{\n" + body + "\n}\n";
    }
    return ptx;
  }

  static void Set(const std::string& setting, const std::string& value) {
    setenv(("CULET_EMULATOR_" + setting).c_str(), value.c_str(), 1);
  }

  void SetUp() override {
    Ok(cuInit(0));
    Ok(cuDevicePrimaryCtxRetain(&context_, 0));
    Ok(cuCtxPushCurrent_v2(context_));
    Ok(cuStreamCreate(&stream_, api::kStreamNonBlocking));
    Ok(cuModuleLoadDataEx(&module_, Ptx().c_str(), 0, nullptr, nullptr));
  }

  void TearDown() override {
    for (const char* setting : {"ARCH", "DEVICES", "MEMORY", "DRIVER", "WRONG", "FAIL"}) {
      Set(setting, "");
    }
    Ok(cuCtxPopCurrent_v2(nullptr));
    Ok(cuDevicePrimaryCtxRelease_v2(0));
  }

  static api::Address AddressOf(const void* device) { return std::bit_cast<api::Address>(device); }

  void* Allocate(size_t bytes) {
    api::Address address = 0;
    Ok(cuMemAlloc_v2(&address, bytes));
    return std::bit_cast<void*>(address);
  }

  int* Pinned(size_t count) {
    void* pointer = nullptr;
    Ok(cuMemHostAlloc(&pointer, count * sizeof(int), 0));
    return static_cast<int*>(pointer);
  }

  template <class T>
  void* Upload(const std::vector<T>& values) {
    void* const device = Allocate(values.size() * sizeof(T));
    Ok(cuMemcpyHtoDAsync_v2(AddressOf(device), values.data(), values.size() * sizeof(T), stream_));
    return device;
  }

  template <class T = int>
  std::vector<T> Download(const void* device, size_t count) {
    std::vector<T> values(count);
    Ok(cuMemcpyDtoHAsync_v2(values.data(), AddressOf(device), count * sizeof(T), stream_));
    return values;
  }

  api::CuFunction Find(const char* name) {
    api::CuFunction function = nullptr;
    Ok(cuModuleGetFunction(&function, module_, name));
    return function;
  }

  api::Result Launch(const char* name, Probe probe = {},
                     api::LaunchConfig config = Shape(1, 32, 0)) {
    void* arguments[] = {&probe};
    config.stream = stream_;
    return cuLaunchKernelEx(&config, Find(name), arguments, nullptr);
  }

  static api::LaunchConfig Shape(unsigned blocks, unsigned threads, unsigned shared_bytes = 0) {
    return {{blocks, 1, 1}, {threads, 1, 1}, shared_bytes};
  }

  static api::LaunchConfig Early(api::LaunchConfig config) {
    static api::LaunchAttribute attribute = {api::kMayStartEarly, {1}};
    config.attributes = &attribute;
    config.attribute_count = 1;
    return config;
  }

  api::CuContext context_ = nullptr;
  api::CuStream stream_ = nullptr;
  api::CuModule module_ = nullptr;
};

}  // namespace culet::cuda
