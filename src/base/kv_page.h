// The terms that the cache, which hands out pages, shares with the back ends, which fill them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace culet {

// Page n of a sequence holds positions [64 n, 64 n + 64) of every layer of its kind.
inline constexpr int kPagePositions = 64;

using PageId = int32_t;
inline constexpr PageId kNoPage = -1;

enum class KvKind : uint8_t { kSliding, kGlobal };
inline constexpr std::array<KvKind, 2> kKvKinds = {KvKind::kSliding, KvKind::kGlobal};

template <typename T>
struct PerKind {
  T sliding{};
  T global{};

  T& operator[](KvKind kind) { return kind == KvKind::kSliding ? sliding : global; }
  const T& operator[](KvKind kind) const { return kind == KvKind::kSliding ? sliding : global; }
};

}  // namespace culet
