// Shortens a conversation that does not fit, for those who ask for that.
#pragma once

#include <cstddef>
#include <cstdint>

#include "text/chat/chat.h"

namespace culet {

// Takes out the oldest turns whole, and then the oldest rounds of calls of the last turn, until
// about `tokens` are saved and no more media are left than a prompt may have. It errs towards too
// few. System messages, the last question and the last round stay. Returns how many messages went,
// which is 0 only if none can.
size_t DropOldTurns(ChatRequest& chat, int64_t tokens, const Tokenizer& tokenizer);

}  // namespace culet
