#pragma once

#include <cstdlib>
#include <string_view>

namespace culet {

// An environment variable's value; empty if it is not set.
inline std::string_view Environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace culet
