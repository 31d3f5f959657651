// What `score` and `verify` share.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/engine.h"

namespace culet {

using LogitsVisitor = std::function<void(int position, std::span<const float> logits)>;

// Visits each position in order with the logits of the token after it, which are all finite.
// Throws on Ctrl-C, given an InterruptScope, and returns early if the output has lost its reader.
void VisitPromptLogits(Engine& engine, const std::vector<TokenId>& ids, bool show_progress,
                       const LogitsVisitor& visit, const std::vector<PlacedMedia>& media = {});

}  // namespace culet
