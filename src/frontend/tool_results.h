// Gemma's format has no ids: the first result after a message belongs to its first call, and so on.
#pragma once

#include <vector>

#include "text/chat/chat.h"

namespace culet {

// Puts results straight after their calls, in the calls' order, and fills the place of one that is
// missing. A result of no call in the model's last message becomes a user's message.
void PairResults(std::vector<ChatMessage>& messages);

}  // namespace culet
