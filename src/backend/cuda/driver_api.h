// The part of NVIDIA's driver interface that Culet calls, declared here so that building needs no
// toolkit. A test holds every type, number and function to cuda.h.
#pragma once

#include <cstddef>

namespace culet::cuda::api {

using Result = int;                  // CUresult
using Address = unsigned long long;  // CUdeviceptr
using Context = struct ContextHandle*;
using Module = struct ModuleHandle*;
using Function = struct FunctionHandle*;
using Stream = struct StreamHandle*;
using Event = struct EventHandle*;
using Graph = struct GraphHandle*;
using GraphExec = struct GraphExecHandle*;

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
  Stream stream = nullptr;
  LaunchAttribute* attributes = nullptr;
  unsigned attribute_count = 0;
};

// X(the exported name, its parameters). Each returns a Result, and is in drivers since CUDA 12.0.
#define CULET_CUDA_FUNCTIONS(X)                                           \
  X(cuInit, (unsigned))                                                   \
  X(cuDriverGetVersion, (int*))                                           \
  X(cuGetErrorName, (Result, const char**))                               \
  X(cuGetErrorString, (Result, const char**))                             \
  X(cuDeviceGetCount, (int*))                                             \
  X(cuDeviceGet, (int*, int))                                             \
  X(cuDeviceGetName, (char*, int, int))                                   \
  X(cuDeviceGetAttribute, (int*, int, int))                               \
  X(cuDeviceTotalMem_v2, (size_t*, int))                                  \
  X(cuDevicePrimaryCtxRetain, (Context*, int))                            \
  X(cuDevicePrimaryCtxRelease_v2, (int))                                  \
  X(cuCtxPushCurrent_v2, (Context))                                       \
  X(cuCtxPopCurrent_v2, (Context*))                                       \
  X(cuMemGetInfo_v2, (size_t*, size_t*))                                  \
  X(cuMemAlloc_v2, (Address*, size_t))                                    \
  X(cuMemFree_v2, (Address))                                              \
  X(cuMemHostAlloc, (void**, size_t, unsigned))                           \
  X(cuMemFreeHost, (void*))                                               \
  X(cuMemcpyHtoDAsync_v2, (Address, const void*, size_t, Stream))         \
  X(cuMemcpyDtoHAsync_v2, (void*, Address, size_t, Stream))               \
  X(cuMemcpyDtoDAsync_v2, (Address, Address, size_t, Stream))             \
  X(cuModuleLoadDataEx, (Module*, const void*, unsigned, int*, void**))   \
  X(cuModuleUnload, (Module))                                             \
  X(cuModuleGetFunction, (Function*, Module, const char*))                \
  X(cuFuncSetAttribute, (Function, int, int))                             \
  X(cuLaunchKernelEx, (const LaunchConfig*, Function, void**, void**))    \
  X(cuStreamCreate, (Stream*, unsigned))                                  \
  X(cuStreamDestroy_v2, (Stream))                                         \
  X(cuStreamSynchronize, (Stream))                                        \
  X(cuStreamBeginCapture_v2, (Stream, int))                               \
  X(cuStreamEndCapture, (Stream, Graph*))                                 \
  X(cuGraphInstantiateWithFlags, (GraphExec*, Graph, unsigned long long)) \
  X(cuGraphLaunch, (GraphExec, Stream))                                   \
  X(cuGraphDestroy, (Graph))                                              \
  X(cuGraphExecDestroy, (GraphExec))                                      \
  X(cuEventCreate, (Event*, unsigned))                                    \
  X(cuEventRecord, (Event, Stream))                                       \
  X(cuEventSynchronize, (Event))                                          \
  X(cuEventElapsedTime, (float*, Event, Event))                           \
  X(cuEventDestroy_v2, (Event))

struct Functions {
// NOLINTNEXTLINE(bugprone-macro-parentheses): they are a name and a list of parameters.
#define CULET_DECLARE(name, parameters) Result(*name) parameters = nullptr;
  CULET_CUDA_FUNCTIONS(CULET_DECLARE)
#undef CULET_DECLARE
};

}  // namespace culet::cuda::api
