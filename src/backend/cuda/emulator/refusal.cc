#include "backend/cuda/emulator/refusal.h"

#include <string_view>
#include <utility>

namespace culet::cuda::emulator {

const char* ErrorName(api::Result code) {
#define CULET_NAME(name, theirs, value) {value, #theirs},
  static constexpr std::pair<int, std::string_view> kNames[] = {
      CULET_CUDA_CONSTANTS(CULET_NAME) CULET_EMULATOR_ERRORS(CULET_NAME)};
#undef CULET_NAME
  for (const auto& [value, name] : kNames) {
    if (value == code && name.starts_with("CUDA_")) return name.data();
  }
  return nullptr;
}

}  // namespace culet::cuda::emulator
