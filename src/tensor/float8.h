// The two 8-bit floats of the microscaling formats.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <limits>

namespace culet {

// By code: a sign, four bits of exponent and three of mantissa. There is no infinity.
inline constexpr std::array<float, 256> kE4M3Values = [] {
  std::array<float, 256> values = {};
  for (int code = 0; code < 127; ++code) {
    const int eighths = code < 8 ? code : (8 + code % 8) << (code / 8 - 1);
    values[code] = static_cast<float>(eighths) * 0x1p-9F;
    values[code + 128] = -values[code];
  }
  values[127] = values[255] = std::numeric_limits<float>::quiet_NaN();
  return values;
}();

// 2^(exponent - 127).
inline float E8M0ToFloat(uint8_t exponent) {
  return std::bit_cast<float>(exponent == 0 ? 1U << 22 : uint32_t{exponent} << 23);
}

// Half of that as bfloat16, in which the two smallest are subnormal.
inline uint16_t HalvedE8M0ToBf16(uint8_t exponent) {
  return static_cast<uint16_t>(exponent < 2 ? 0x20 << exponent : (exponent - 1) << 7);
}

}  // namespace culet
