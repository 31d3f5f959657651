#include "backend/cuda/emulator/traps.h"

#include <pthread.h>
#include <ucontext.h>

#include <cstdint>
#include <cstdlib>

#include "backend/cuda/emulator/refusal.h"
#include "backend/cuda/emulator/warp.h"

namespace culet::cuda::emulator {
namespace {

constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};

struct sigaction hosts_actions[NSIG];
pthread_t trapping_thread;
alignas(16) char signal_stack[256 << 10];  // A thread's own may be what overflowed.

Fault FaultOf(int signal, const siginfo_t& info) {
  if (signal == SIGFPE) return {kLaunchFailed, "divided an integer by zero"};
  // The compiler's alignment checks end in a trap instruction.
  if (signal == SIGILL || signal == SIGTRAP) {
    return {kMisalignedAddress, "used a misaligned address, or trapped"};
  }
  // x86-64 gives no address for these.
  if (info.si_code == SI_KERNEL) return {kMisalignedAddress, "used a misaligned or wild address"};
  return {kIllegalAddress, "went outside its memory", info.si_addr};
}

// Returning from the handler, unlike a jump out of it, restores the signal mask, and is what a
// sanitizer's wrapper expects.
void ReturnTo(const Fibre& fibre, mcontext_t& registers) {
#ifdef __x86_64__
  registers.gregs[REG_RSP] = reinterpret_cast<intptr_t>(fibre.stack);
  registers.gregs[REG_RBP] = reinterpret_cast<intptr_t>(fibre.frame);
  registers.gregs[REG_RIP] = reinterpret_cast<intptr_t>(fibre.code);
#else
  registers.sp = reinterpret_cast<uintptr_t>(fibre.stack);
  registers.regs[29] = reinterpret_cast<uintptr_t>(fibre.frame);
  registers.pc = reinterpret_cast<uintptr_t>(fibre.code);
#endif
}

void OnSignal(int signal, siginfo_t* info, void* context) {
  if (!pthread_equal(pthread_self(), trapping_thread) || running == &scheduler) {
    sigaction(signal, &hosts_actions[signal], nullptr);  // The instruction will fault again.
    return;
  }
  pending_fault = FaultOf(signal, *info);
  pending_fault.thread = running->index;
  running = &scheduler;
  ReturnTo(scheduler.fibre, static_cast<ucontext_t*>(context)->uc_mcontext);
}

}  // namespace

void RaiseFault(api::Result code, const char* what, const void* address) {
  pending_fault = {code, what, address, running->index};
  PassTo(&scheduler);
  std::abort();
}

Traps::Traps() {
  trapping_thread = pthread_self();
  const stack_t stack = {.ss_sp = signal_stack, .ss_flags = 0, .ss_size = sizeof signal_stack};
  sigaltstack(&stack, &hosts_stack_);
  struct sigaction action = {};
  action.sa_sigaction = OnSignal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : kSignals) sigaction(signal, &action, &hosts_actions[signal]);
}

Traps::~Traps() {
  for (const int signal : kSignals) sigaction(signal, &hosts_actions[signal], nullptr);
  sigaltstack(&hosts_stack_, nullptr);
}

}  // namespace culet::cuda::emulator
