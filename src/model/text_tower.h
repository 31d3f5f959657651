#pragma once

#include "backend/program.h"
#include "checkpoint/checkpoint.h"

namespace culet {

// The forward pass of every Gemma 4 variant and of Gemma 3 text. Its output is the logits before
// the softcap, which keeps their order and so is left to whoever needs the values.
Program BuildTextTower(const Checkpoint& checkpoint);

}  // namespace culet
