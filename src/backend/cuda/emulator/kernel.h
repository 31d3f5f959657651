// The kernels that were compiled into the emulator.
#pragma once

namespace culet::cuda::emulator {

struct Kernel {
  const char* name;
  void (*run)(const void* arguments);
  unsigned argument_bytes;
  unsigned max_threads;
};

bool Register(const Kernel& kernel);
// Null if there is none.
const Kernel* FindKernel(const char* name);

}  // namespace culet::cuda::emulator
