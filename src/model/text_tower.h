#pragma once

#include "backend/program.h"
#include "checkpoint/checkpoint.h"

namespace culet {

struct DrafterCheckpoint;

// The logits before the softcap, which keeps their order and so is left to whoever needs the
// values.
inline constexpr int kLogitsOutput = 0;
// What the head multiplies: the hidden row after the final norm.
inline constexpr int kHiddenOutput = 1;

// The forward pass of every Gemma 4 variant and of Gemma 3 text.
Program BuildTextTower(const Checkpoint& checkpoint);

// Of a drafter alone: what its head multiplies.
inline constexpr int kHeadInputOutput = 2;

// One guess. Its input is a token's embedding and then a hidden row, both the target's; its hidden
// output takes that row's place in the next guess. With a centroid head, its "logits" are the
// scores of the clusters.
Program BuildDrafter(const DrafterCheckpoint& drafter, const Checkpoint& target);

}  // namespace culet
