// The part of NVIDIA's driver interface that Culet calls, declared here so that building needs no
// toolkit. A test holds every type, number and function to cuda.h.
#pragma once

#include <cstddef>

namespace culet::cuda::api {

using Result = int;                  // CUresult
using Address = unsigned long long;  // CUdeviceptr
using CuContext = struct ContextHandle*;
using CuModule = struct ModuleHandle*;
using CuFunction = struct FunctionHandle*;
using CuStream = struct StreamHandle*;
using CuEvent = struct EventHandle*;
using CuGraph = struct GraphHandle*;
using CuGraphExec = struct GraphExecHandle*;

// X(our name, the driver's, its value)
#define CULET_CUDA_CONSTANTS(X)                                                 \
  X(kSuccess, CUDA_SUCCESS, 0)                                                  \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2)                                  \
  X(kStubLibrary, CUDA_ERROR_STUB_LIBRARY, 34)                                  \
  X(kDevicesUnavailable, CUDA_ERROR_DEVICE_UNAVAILABLE, 46)                     \
  X(kNoDevice, CUDA_ERROR_NO_DEVICE, 100)                                       \
  X(kNoCompiler, CUDA_ERROR_JIT_COMPILER_NOT_FOUND, 221)                        \
  X(kUnsupportedPtx, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)                   \
  X(kDriverMismatch, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803)                    \
  X(kProcessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)              \
  X(kIntegrated, CU_DEVICE_ATTRIBUTE_INTEGRATED, 18)                            \
  X(kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)         \
  X(kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)         \
  X(kMaxDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
  X(kJitErrorLog, CU_JIT_ERROR_LOG_BUFFER, 5)                                   \
  X(kJitErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                   \
  X(kStreamNonBlocking, CU_STREAM_NON_BLOCKING, 1)                              \
  X(kCaptureThreadLocal, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                \
  X(kEventWithoutTiming, CU_EVENT_DISABLE_TIMING, 2)                            \
  X(kMayStartEarly, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)

#define CULET_DECLARE(name, theirs, value) inline constexpr int name = value;
CULET_CUDA_CONSTANTS(CULET_DECLARE)
#undef CULET_DECLARE

struct LaunchAttribute {  // CUlaunchAttribute
  int id = 0;
  alignas(8) int value[16] = {};
};

struct LaunchConfig {  // CUlaunchConfig
  unsigned grid[3] = {1, 1, 1};
  unsigned block[3] = {1, 1, 1};
  unsigned shared_bytes = 0;
  CuStream stream = nullptr;
  LaunchAttribute* attributes = nullptr;
  unsigned attribute_count = 0;
};

// X(the exported name, its parameters). Each returns a Result, and is in drivers since CUDA 12.0.
#define CULET_CUDA_FUNCTIONS(X)                                               \
  X(cuInit, (unsigned))                                                       \
  X(cuDriverGetVersion, (int*))                                               \
  X(cuGetErrorName, (Result, const char**))                                   \
  X(cuGetErrorString, (Result, const char**))                                 \
  X(cuDeviceGetCount, (int*))                                                 \
  X(cuDeviceGet, (int*, int))                                                 \
  X(cuDeviceGetName, (char*, int, int))                                       \
  X(cuDeviceGetAttribute, (int*, int, int))                                   \
  X(cuDeviceTotalMem_v2, (size_t*, int))                                      \
  X(cuDevicePrimaryCtxRetain, (CuContext*, int))                              \
  X(cuDevicePrimaryCtxRelease_v2, (int))                                      \
  X(cuCtxPushCurrent_v2, (CuContext))                                         \
  X(cuCtxPopCurrent_v2, (CuContext*))                                         \
  X(cuMemGetInfo_v2, (size_t*, size_t*))                                      \
  X(cuMemAlloc_v2, (Address*, size_t))                                        \
  X(cuMemFree_v2, (Address))                                                  \
  X(cuMemHostAlloc, (void**, size_t, unsigned))                               \
  X(cuMemFreeHost, (void*))                                                   \
  X(cuMemcpyHtoDAsync_v2, (Address, const void*, size_t, CuStream))           \
  X(cuMemcpyDtoHAsync_v2, (void*, Address, size_t, CuStream))                 \
  X(cuMemcpyDtoDAsync_v2, (Address, Address, size_t, CuStream))               \
  X(cuModuleLoadDataEx, (CuModule*, const void*, unsigned, int*, void**))     \
  X(cuModuleUnload, (CuModule))                                               \
  X(cuModuleGetFunction, (CuFunction*, CuModule, const char*))                \
  X(cuFuncSetAttribute, (CuFunction, int, int))                               \
  X(cuLaunchKernelEx, (const LaunchConfig*, CuFunction, void**, void**))      \
  X(cuStreamCreate, (CuStream*, unsigned))                                    \
  X(cuStreamDestroy_v2, (CuStream))                                           \
  X(cuStreamSynchronize, (CuStream))                                          \
  X(cuStreamBeginCapture_v2, (CuStream, int))                                 \
  X(cuStreamEndCapture, (CuStream, CuGraph*))                                 \
  X(cuGraphInstantiateWithFlags, (CuGraphExec*, CuGraph, unsigned long long)) \
  X(cuGraphLaunch, (CuGraphExec, CuStream))                                   \
  X(cuGraphDestroy, (CuGraph))                                                \
  X(cuGraphExecDestroy, (CuGraphExec))                                        \
  X(cuEventCreate, (CuEvent*, unsigned))                                      \
  X(cuEventRecord, (CuEvent, CuStream))                                       \
  X(cuEventSynchronize, (CuEvent))                                            \
  X(cuEventElapsedTime, (float*, CuEvent, CuEvent))                           \
  X(cuEventDestroy_v2, (CuEvent))

struct Functions {
// NOLINTNEXTLINE(bugprone-macro-parentheses): they are a name and a list of parameters.
#define CULET_DECLARE(name, parameters) Result(*name) parameters = nullptr;
  CULET_CUDA_FUNCTIONS(CULET_DECLARE)
#undef CULET_DECLARE
};

}  // namespace culet::cuda::api
