#pragma once

#include <cstdint>

namespace culet {

// What stays in the KV cache for later requests, until its memory is wanted.
enum class Retention : uint8_t {
  kNothing,     // For one-shot runs: a page is reused as soon as its request is past it.
  kLatestTurn,  // For one user: only what the next turn of a conversation is likely to need.
  kEverything,
};

}  // namespace culet
