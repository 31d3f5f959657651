#pragma once

#include "backend/program.h"
#include "checkpoint/checkpoint.h"

namespace culet {

// The logits before the softcap, which keeps their order and so is left to whoever needs the
// values.
inline constexpr int kLogitsOutput = 0;
// What the head multiplies: the hidden row after the final norm.
inline constexpr int kHiddenOutput = 1;

// The forward pass of every Gemma 4 variant and of Gemma 3 text.
Program BuildTextTower(const Checkpoint& checkpoint);

}  // namespace culet
