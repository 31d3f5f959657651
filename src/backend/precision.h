#pragma once

#include <cstdint>

namespace culet {

enum class Precision : uint8_t {
  kFast,   // int8 activations in groups of 32 against quantised weights; 16-bit KV.
  kExact,  // float32 activations and KV, for comparing with the reference.
};

}  // namespace culet
