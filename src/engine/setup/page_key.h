#pragma once

#include <string_view>

#include "base/hash.h"
#include "checkpoint/checkpoint.h"

namespace culet {

// Of all that a KV page's bytes depend on, apart from its sequence: the weights, the config and the
// back end's PageFormat(). Throws for a checkpoint whose weights have no identity.
Digest PageKey(const Checkpoint& checkpoint, std::string_view page_format);

}  // namespace culet
