// Reads the conversation of a request to Anthropic's Messages API.
#pragma once

#include "base/json_field.h"
#include "frontend/conversation.h"

namespace culet::server {

// Fills in the messages, and the tools as they stand after the last of them.
void ReadAnthropicHistory(const JsonField& body, Conversation& conversation);

}  // namespace culet::server
