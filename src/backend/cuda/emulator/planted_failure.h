#pragma once

#include <string>
#include <string_view>

#include "backend/cuda/driver_api.h"

namespace culet::cuda::emulator {

// CULET_EMULATOR_FAIL=FUNCTION:N[+][:CODE] fails the Nth call since the variable changed, and with
// `+` all later ones. The function `*` stands for all.
class PlantedFailure {
 public:
  void Refresh();
  api::Result ResultOfCall(std::string_view function);

 private:
  std::string setting_;
  std::string function_;
  long failing_call_ = 0;
  bool persists_ = false;
  api::Result code_ = api::kSuccess;
  long calls_ = 0;
};

}  // namespace culet::cuda::emulator
