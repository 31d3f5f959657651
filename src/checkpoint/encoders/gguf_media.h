// The media of a Gemma 4 in GGUF: its tokens, and the search for its projector.
#pragma once

#include <memory>

#include "checkpoint/checkpoint.h"
#include "checkpoint/files/config_keys.h"
#include "checkpoint/files/gguf_header.h"

namespace culet {

// Looks for no file yet. `checkpoint` has its config and vocabulary.
std::shared_ptr<MediaSource> GgufMedia(const Checkpoint& checkpoint, const ConfigKeys& keys);

// Culet's own keys, for budgets that are not the usual ones.
void AddMediaKeys(const Checkpoint& checkpoint, GgufHeader& header);

}  // namespace culet
