// Takes a faulting thread of a kernel back to the scheduler.
#pragma once

#include <csignal>

#include "backend/cuda/driver_api.h"

namespace culet::cuda::emulator {

struct Fault {
  api::Result code = api::kSuccess;
  const char* what = nullptr;
  const void* address = nullptr;
  int thread = 0;
};

// The scheduler looks here each time it resumes.
inline Fault pending_fault;

// Called by a kernel's thread, which is never resumed.
[[noreturn]] void RaiseFault(api::Result code, const char* what, const void* address = nullptr);

// While one lives, the signals that a kernel causes become faults.
class Traps {
 public:
  Traps();
  ~Traps();
  Traps(const Traps&) = delete;
  Traps& operator=(const Traps&) = delete;

 private:
  stack_t hosts_stack_;
};

}  // namespace culet::cuda::emulator
