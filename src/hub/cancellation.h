#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <thread>
#include <utility>

#include "base/error.h"

namespace culet::hub {

// The caller's wish to stop, for everything here that takes time.
class Cancellation {
 public:
  explicit Cancellation(std::function<bool()> requested) : requested_(std::move(requested)) {}

  void ThrowIfRequested() const {
    if (requested_ && requested_()) {
      Fail("the download was cancelled; the same command carries on where it stopped");
    }
  }

  void Sleep(std::chrono::milliseconds time) const {
    constexpr std::chrono::milliseconds kSlice{50};
    for (; time.count() > 0; time -= kSlice) {
      ThrowIfRequested();
      std::this_thread::sleep_for(std::min(time, kSlice));
    }
  }

 private:
  std::function<bool()> requested_;
};

}  // namespace culet::hub
