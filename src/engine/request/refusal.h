// Why a request that is well formed was turned away.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "base/error.h"

namespace culet {

class Refusal : public Error {
 public:
  enum class Reason : uint8_t {
    kNeverFits,  // In the context, or in the memory budget.
    kQueueFull,
    kDraining,
  };

  struct Details {
    Reason reason = Reason::kNeverFits;
    int64_t needed_tokens = 0;  // With kNeverFits: prompt plus output, and the limit that it broke.
    int64_t limit_tokens = 0;
    std::chrono::seconds retry_after{0};  // With kQueueFull; at least one.
  };

  Refusal(const Details& details, const std::string& message)
      : Error(ErrorKind::kFailure, message), details_(details) {}

  const Details& details() const { return details_; }

 private:
  Details details_;
};

}  // namespace culet
