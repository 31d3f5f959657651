#pragma once

#include <csignal>

namespace culet {

// While one exists, Ctrl-C sets a flag instead of ending the program. The flag starts clear, and
// keeps its value after the scope has ended.
class InterruptScope {
 public:
  // With `second_kills`, an impatient second Ctrl-C ends the program at once.
  explicit InterruptScope(bool second_kills = true);
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  struct sigaction previous_ = {};
};

bool Interrupted();

}  // namespace culet
