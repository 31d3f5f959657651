// The one exception type that Culet throws. A message names the thing, what was expected, what was
// found and, where there is one, the remedy. It names a setting through Spell().
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

#include "base/format.h"
#include "base/spelling.h"

namespace culet {

enum class ErrorKind : uint8_t {
  kFailure,    // A file, the network or the machine is at fault. Exit status 1.
  kWrongCall,  // An option or argument is wrong whatever the files hold. Exit status 2.
};

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

template <typename... Args>
[[noreturn]] void Fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorKind::kFailure, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void FailWrongCall(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorKind::kWrongCall, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace culet
