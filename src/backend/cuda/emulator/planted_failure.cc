#include "backend/cuda/emulator/planted_failure.h"

#include <cstdio>
#include <cstdlib>

#include "backend/cuda/emulator/refusal.h"

namespace culet::cuda::emulator {

void PlantedFailure::Refresh() {
  const char* setting = std::getenv("CULET_EMULATOR_FAIL");
  if (!setting) setting = "";
  if (setting_ == setting) return;
  *this = {};
  setting_ = setting;
  if (setting_.empty()) return;

  const size_t colon = setting_.find(':');
  char* rest = setting_.data();
  if (colon != std::string::npos) failing_call_ = std::strtol(rest + colon + 1, &rest, 10);
  persists_ = *rest == '+';
  if (persists_) ++rest;
  code_ = *rest == ':' ? std::strtol(rest + 1, &rest, 10) : kUnknownError;
  if (failing_call_ > 0 && *rest == '\0') {
    function_ = setting_.substr(0, colon);
  } else {
    std::fprintf(stderr, "CUDA emulator: CULET_EMULATOR_FAIL is not FUNCTION:N[+][:CODE]\n");
  }
}

api::Result PlantedFailure::ResultOfCall(std::string_view function) {
  Refresh();
  if (function_ != "*" && function_ != function) return api::kSuccess;
  ++calls_;
  return calls_ == failing_call_ || (persists_ && calls_ > failing_call_) ? code_ : api::kSuccess;
}

}  // namespace culet::cuda::emulator
