// The driver's errors.
#pragma once

#include <string>

#include "backend/cuda/driver_api.h"

namespace culet::cuda::emulator {

// Those that driver_api.h has no name for, in the same form.
#define CULET_EMULATOR_ERRORS(X)                                          \
  X(kInvalidValue, CUDA_ERROR_INVALID_VALUE, 1)                           \
  X(kNotInitialized, CUDA_ERROR_NOT_INITIALIZED, 3)                       \
  X(kInvalidDevice, CUDA_ERROR_INVALID_DEVICE, 101)                       \
  X(kInvalidImage, CUDA_ERROR_INVALID_IMAGE, 200)                         \
  X(kInvalidContext, CUDA_ERROR_INVALID_CONTEXT, 201)                     \
  X(kInvalidPtx, CUDA_ERROR_INVALID_PTX, 218)                             \
  X(kInvalidHandle, CUDA_ERROR_INVALID_HANDLE, 400)                       \
  X(kIllegalState, CUDA_ERROR_ILLEGAL_STATE, 401)                         \
  X(kNotFound, CUDA_ERROR_NOT_FOUND, 500)                                 \
  X(kNotReady, CUDA_ERROR_NOT_READY, 600)                                 \
  X(kIllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS, 700)                     \
  X(kContextDestroyed, CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)              \
  X(kMisalignedAddress, CUDA_ERROR_MISALIGNED_ADDRESS, 716)               \
  X(kLaunchFailed, CUDA_ERROR_LAUNCH_FAILED, 719)                         \
  X(kNotSupported, CUDA_ERROR_NOT_SUPPORTED, 801)                         \
  X(kNotWhileCapturing, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900)       \
  X(kCaptureInvalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901)      \
  X(kCapturedEvent, CUDA_ERROR_CAPTURED_EVENT, 907)                       \
  X(kCaptureOfAnotherThread, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, 908) \
  X(kUnknownError, CUDA_ERROR_UNKNOWN, 999)

#define CULET_DECLARE(name, theirs, value) inline constexpr api::Result name = value;
CULET_EMULATOR_ERRORS(CULET_DECLARE)
#undef CULET_DECLARE

// Thrown as far as the exported function, which returns the code and prints the reason. Only a
// mistake of the caller's has a reason: a full device, say, has none.
struct CallError {
  api::Result code;
  std::string reason;
};

inline void Require(bool holds, api::Result code, const char* reason = "") {
  if (!holds) throw CallError{code, reason};
}

template <class T>
T& Required(T* pointer) {
  if (!pointer) throw CallError{kInvalidValue, "a pointer is null"};
  return *pointer;
}

// Null if the code is unknown.
const char* ErrorName(api::Result code);

}  // namespace culet::cuda::emulator
