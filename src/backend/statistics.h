// What a back end reports about its work.
#pragma once

#include <cstdint>
#include <string>

namespace culet {

// One dispatch or fallback is one layer in one step in which every sequence adds a single token.
struct AttentionCounters {
  int64_t split_dispatches = 0;
  int64_t split_fallbacks = 0;
  std::string fallback_reason;  // Of the latest fallback.
};

struct ProfileEntry {
  std::string operation;
  int64_t calls = 0;
  double seconds = 0;
  double multiply_adds = 0;  // Of matrix products; 0 for other operations.
  double weight_bytes = 0;
  // With replay_cores: how long the measured tasks would take on that many cores of this speed, and
  // the part of `seconds` that only one core can work on.
  double replayed_seconds = 0;
  double serial_seconds = 0;
};

// The entry for working out a replay, which is no part of what is replayed.
inline constexpr const char* kReplayEntry = "(the replay itself)";

}  // namespace culet
