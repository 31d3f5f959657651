// The exported functions for devices and contexts.
#include <bit>
#include <cstdint>
#include <cstdio>
#include <iterator>

#include "backend/cuda/emulator/driver.h"

namespace culet::cuda::emulator {
namespace {

constexpr uintptr_t kFirstContext = 0xC0000;

api::CuContext ContextHandle(int device) {
  return std::bit_cast<api::CuContext>(kFirstContext + device);
}

void RequireDevice(int device) { Require(device >= 0 && device < DeviceCount(), kInvalidDevice); }

int AttributeValue(int attribute) {
  switch (attribute) {
    case api::kProcessorCount:
      return kProcessors;
    case api::kIntegrated:
      return 0;
    case api::kCapabilityMajor:
      return Architecture() / 10;
    case api::kCapabilityMinor:
      return Architecture() % 10;
    default:
      throw CallError{kInvalidValue, "that attribute is not emulated"};
  }
}

void NameError(api::Result code, const char** name) {
  Required(name) = ErrorName(code);
  Require(*name, kInvalidValue);
}

}  // namespace

CULET_EXPORT api::Result cuInit(unsigned flags) {
  return CallAnyTime(__func__, [&] {
    Require(flags == 0, kInvalidValue, "the flags must be 0");
    Require(DeviceCount() > 0, api::kNoDevice);
    TheDriver().is_initialized = true;
  });
}

CULET_EXPORT api::Result cuDriverGetVersion(int* version) {
  return CallAnyTime(__func__, [&] { Required(version) = DriverVersion(); });
}

CULET_EXPORT api::Result cuGetErrorName(api::Result code, const char** name) {
  if (name) *name = nullptr;
  return CallAnyTime(__func__, [&] { NameError(code, name); });
}

CULET_EXPORT api::Result cuGetErrorString(api::Result code, const char** text) {
  if (text) *text = nullptr;
  return CallAnyTime(__func__, [&] {
    NameError(code, text);
    *text = code == api::kSuccess ? "no error" : "reported by the emulator";
  });
}

CULET_EXPORT api::Result cuDeviceGetCount(int* count) {
  return CallAfterInit(__func__, [&] { Required(count) = DeviceCount(); });
}

CULET_EXPORT api::Result cuDeviceGet(int* device, int ordinal) {
  return CallAfterInit(__func__, [&] {
    RequireDevice(ordinal);
    Required(device) = ordinal;
  });
}

CULET_EXPORT api::Result cuDeviceGetName(char* name, int bytes, int device) {
  return CallAfterInit(__func__, [&] {
    RequireDevice(device);
    Require(bytes > 0, kInvalidValue, "there is no room for the name");
    std::snprintf(&Required(name), bytes, "Culet's CUDA emulator");
  });
}

CULET_EXPORT api::Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  return CallAfterInit(__func__, [&] {
    RequireDevice(device);
    Required(value) = AttributeValue(attribute);
  });
}

CULET_EXPORT api::Result cuDeviceTotalMem_v2(size_t* bytes, int device) {
  return CallAfterInit(__func__, [&] {
    RequireDevice(device);
    Required(bytes) = DeviceBytes();
  });
}

CULET_EXPORT api::Result cuDevicePrimaryCtxRetain(api::CuContext* context, int device) {
  return CallAfterInit(__func__, [&] {
    RequireDevice(device);
    Required(context) = ContextHandle(device);
    ++TheDriver().contexts[device].references;
  });
}

CULET_EXPORT api::Result cuDevicePrimaryCtxRelease_v2(int device) {
  return CallAfterInit(__func__, [&] {
    auto& contexts = TheDriver().contexts;
    const auto found = contexts.find(device);
    Require(found != contexts.end(), kInvalidContext, "the context is not retained");
    if (--found->second.references == 0) contexts.erase(found);
  });
}

CULET_EXPORT api::Result cuCtxPushCurrent_v2(api::CuContext context) {
  return CallAfterInit(__func__, [&] {
    const int device = reinterpret_cast<uintptr_t>(context) - kFirstContext;
    Require(TheDriver().contexts.contains(device), kInvalidContext, "the context is not retained");
    auto& [devices, depth] = context_stack;
    Require(depth < std::ssize(devices), api::kOutOfMemory, "contexts are pushed and not popped");
    devices[depth++] = device;
  });
}

CULET_EXPORT api::Result cuCtxPopCurrent_v2(api::CuContext* context) {
  return CallAfterInit(__func__, [&] {
    auto& [devices, depth] = context_stack;
    Require(depth > 0, kInvalidContext, "this thread has no current context");
    --depth;
    if (context) *context = ContextHandle(devices[depth]);
  });
}

}  // namespace culet::cuda::emulator
