#include "backend/cuda/emulator/driver.h"

#include <cstdio>
#include <new>

namespace culet::cuda::emulator {

Driver& TheDriver() {
  static Driver& driver = *new Driver;  // The host's static destructors may still call.
  return driver;
}

api::Result CallAnyTime(const char* function, const std::function<void()>& body) {
  Driver& driver = TheDriver();
  const std::lock_guard lock(driver.mutex);
  try {
    ++driver.calls[function];
    if (const api::Result planted = driver.planted_failure.ResultOfCall(function)) return planted;
    body();
    return api::kSuccess;
  } catch (const CallError& refusal) {
    if (!refusal.reason.empty()) {
      std::fprintf(stderr, "CUDA emulator: %s: %s\n", function, refusal.reason.c_str());
    }
    return refusal.code;
  } catch (const std::bad_alloc&) {
    return api::kOutOfMemory;
  }
}

api::Result CallAfterInit(const char* function, const std::function<void()>& body) {
  return CallAnyTime(function, [&] {
    Require(TheDriver().is_initialized, kNotInitialized, "cuInit has not succeeded");
    body();
  });
}

api::Result CallInContext(const char* function, const std::function<void(EmulatedContext&)>& body) {
  return CallAfterInit(function, [&] {
    Require(context_stack.depth > 0, kInvalidContext, "this thread has no current context");
    const auto found = TheDriver().contexts.find(context_stack.devices[context_stack.depth - 1]);
    Require(found != TheDriver().contexts.end(), kContextDestroyed, "the context was released");
    EmulatedContext& context = found->second;
    Require(context.fault == api::kSuccess, context.fault);
    body(context);
  });
}

CULET_EXPORT long culet_emulator_count(const char* what) {
  Driver& driver = TheDriver();
  const std::lock_guard lock(driver.mutex);
  driver.planted_failure.Refresh();
  std::map<std::string_view, long> counts = driver.calls;
#define CULET_NAME(name, parameters) #name,
  for (const char* name :
       {CULET_CUDA_FUNCTIONS(CULET_NAME) "*", "device bytes", "pinned bytes", "handles"}) {
    counts.try_emplace(name, 0);
  }
#undef CULET_NAME
  for (const auto& [function, calls] : driver.calls) counts["*"] += calls;
  for (const auto& [device, context] : driver.contexts) {
    counts["device bytes"] += context.memory.device.bytes();
    counts["pinned bytes"] += context.memory.pinned.bytes();
    counts["handles"] += context.HandleCount();
  }
  const auto found = counts.find(what);
  return found == counts.end() ? -1 : found->second;
}

}  // namespace culet::cuda::emulator
