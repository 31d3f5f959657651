// A hash table of positions in an array that the caller owns. At four bytes a slot, the table of
// a 262,144-piece vocabulary is quick to fill and mostly stays in the processor's cache.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace culet {

class HashIndex {
 public:
  static constexpr uint32_t kMaxEntries = (1U << 24) - 1;

  // Holds up to `capacity` positions, which must not exceed kMaxEntries.
  explicit HashIndex(size_t capacity) : slots_(std::bit_ceil(capacity + capacity / 2 + 1)) {}

  // `matches(position)` says whether the entry there is the one wanted.
  template <typename Matches>
  std::optional<uint32_t> Find(uint64_t hash, const Matches& matches) const {
    return PositionIn(slots_[Probe(hash, matches)]);
  }

  // Returns the position of the equal entry that this one replaces, if any.
  template <typename Matches>
  std::optional<uint32_t> Insert(uint64_t hash, uint32_t position, const Matches& matches) {
    uint32_t& slot = slots_[Probe(hash, matches)];
    const std::optional<uint32_t> replaced = PositionIn(slot);
    slot = Tag(hash) | (position + 1);
    return replaced;
  }

 private:
  // A slot is zero when free; else it holds eight bits of the hash above the position plus one.
  static uint32_t Tag(uint64_t hash) { return static_cast<uint32_t>(hash >> 32) & ~kMaxEntries; }

  static std::optional<uint32_t> PositionIn(uint32_t slot) {
    if (slot == 0) return std::nullopt;
    return (slot & kMaxEntries) - 1;
  }

  template <typename Matches>
  size_t Probe(uint64_t hash, const Matches& matches) const {
    const size_t mask = slots_.size() - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
      const uint32_t slot = slots_[at];
      if (slot == 0 || ((slot & ~kMaxEntries) == Tag(hash) && matches(*PositionIn(slot))))
        return at;
    }
  }

  std::vector<uint32_t> slots_;
};

}  // namespace culet
