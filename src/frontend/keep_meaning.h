// Rewrites a conversation where Google's template would lose what the user meant. The template is
// then followed exactly. docs/conversations.md has the rules.
#pragma once

#include <vector>

#include "text/chat/chat.h"

namespace culet {

// Throws if a message is to be continued that cannot be.
void KeepMeaning(ChatRequest& chat);

// After that, and after any turns are dropped. The system turn holds only text, so its media open
// the user's.
void MoveSystemMedia(std::vector<ChatMessage>& messages);

}  // namespace culet
