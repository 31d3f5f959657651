#include "cli/terminal/interrupt.h"

#include <atomic>

namespace culet {
namespace {

std::atomic<bool> interrupted = false;
static_assert(decltype(interrupted)::is_always_lock_free, "a signal handler writes it");

void OnInterrupt(int /*signal*/) { interrupted = true; }

}  // namespace

InterruptScope::InterruptScope(bool second_kills) {
  interrupted = false;
  sigaction(SIGINT, nullptr, &previous_);
  if (previous_.sa_handler == SIG_IGN) return;  // A shell shields its background jobs this way.
  struct sigaction action = {};
  action.sa_handler = OnInterrupt;
  action.sa_flags = second_kills ? SA_RESETHAND : 0;  // No SA_RESTART: a blocked read must return.
  sigemptyset(&action.sa_mask);
  sigaction(SIGINT, &action, nullptr);
}

InterruptScope::~InterruptScope() { sigaction(SIGINT, &previous_, nullptr); }

bool Interrupted() { return interrupted; }

}  // namespace culet
