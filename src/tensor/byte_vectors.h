// Unaligned access and bit fields, for the code that takes formats apart.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

namespace culet::byte_vectors {

static_assert(std::endian::native == std::endian::little, "checkpoints are little-endian");

// One SSE2 or NEON register.
using Bytes = uint8_t __attribute__((vector_size(16)));
using Words = uint64_t __attribute__((vector_size(16)));

template <typename T>
T Load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <typename T>
void Store(void* to, T value) {
  std::memcpy(to, &value, sizeof(T));
}

// `width` bits from bit `shift` of each of 16 bytes.
inline Bytes Field(const uint8_t* from, int shift, int width) {
  const auto mask = static_cast<uint8_t>((1 << width) - 1);
  return std::bit_cast<Bytes>(Load<Words>(from) >> shift) & mask;
}

}  // namespace culet::byte_vectors
