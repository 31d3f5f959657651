// Switches stacks. It is inlined and declares every register lost, so only the live ones are saved,
// and each place has its own jump to predict.
#pragma once

namespace culet::cuda::emulator {

struct Fibre {
  void* stack = nullptr;
  void* frame = nullptr;
  void* code = nullptr;

  // `top` is aligned to 16 bytes, and `entry` never returns.
  void Start(char* top, void (*entry)()) {
#ifdef __x86_64__
    top -= sizeof(void*);  // Where a call would have left its return address.
#endif
    *this = {top, nullptr, reinterpret_cast<void*>(entry)};
  }
};

[[gnu::always_inline]] inline void Switch(Fibre* from, Fibre* to) {
#if defined(__x86_64__)
  asm volatile(
      "leaq 1f(%%rip), %%rax\n"
      "movq %%rsp, (%0)\n movq %%rbp, 8(%0)\n movq %%rax, 16(%0)\n"
      "movq (%1), %%rsp\n movq 8(%1), %%rbp\n jmpq *16(%1)\n"
      "1:"
      : "+D"(from), "+S"(to)
      :
      : "memory", "cc", "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
        "r15", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
        "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
#elif defined(__aarch64__)
  register Fibre* x0 asm("x0") = from;
  register Fibre* x1 asm("x1") = to;
  asm volatile(
      "mov x2, sp\n adr x3, 1f\n"
      "stp x2, x29, [%0]\n str x3, [%0, 16]\n"
      "ldp x2, x29, [%1]\n ldr x3, [%1, 16]\n mov sp, x2\n br x3\n"
      "1:"
      : "+r"(x0), "+r"(x1)
      :
      : "memory", "cc", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13",
        "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26",
        "x27", "x28", "x30", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10",
        "v11", "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23",
        "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31");
#else
#error "The emulator runs on x86-64 and aarch64"
#endif
}

}  // namespace culet::cuda::emulator
