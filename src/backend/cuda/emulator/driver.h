// What every exported function goes through: the lock, the counts and the planted failures.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string_view>

#include "backend/cuda/driver_api.h"
#include "backend/cuda/emulator/context.h"
#include "backend/cuda/emulator/planted_failure.h"

#define CULET_EXPORT extern "C" __attribute__((visibility("default")))

namespace culet::cuda::api {

// These make a definition of another type an error.
// NOLINTNEXTLINE(bugprone-macro-parentheses): they are a name and a list of parameters.
#define CULET_DECLARE(name, parameters) CULET_EXPORT Result name parameters;
CULET_CUDA_FUNCTIONS(CULET_DECLARE)
#undef CULET_DECLARE

// The calls so far of the function so named, or of "*" for all; the "device bytes" or "pinned
// bytes" now allocated; or the living "handles". It is -1 for anything else.
CULET_EXPORT long culet_emulator_count(const char* what);

}  // namespace culet::cuda::api

namespace culet::cuda::emulator {

struct Driver {
  std::mutex mutex;
  bool is_initialized = false;
  std::map<int, EmulatedContext> contexts;  // By device, while retained.
  std::map<std::string_view, long> calls;
  PlantedFailure planted_failure;
};

Driver& TheDriver();

// The devices whose contexts this thread has pushed. It has no destructor, so that those of the
// host's statics can still use it.
struct ContextStack {
  int devices[1024];
  int depth = 0;
};
inline thread_local ContextStack context_stack = {};

// Each runs `body` under the lock, and returns the code of its Refusal.
api::Result CallAnyTime(const char* function, const std::function<void()>& body);
api::Result CallAfterInit(const char* function, const std::function<void()>& body);
api::Result CallInContext(const char* function, const std::function<void(EmulatedContext&)>& body);

}  // namespace culet::cuda::emulator
