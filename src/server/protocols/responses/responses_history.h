// Reads the conversation of a request to OpenAI's Responses API.
#pragma once

#include "base/json_field.h"
#include "frontend/conversation.h"
#include "server/protocols/responses/responses_reply.h"

namespace culet::server {

// Fills in the messages, and the tools and settings as they stand after the last item.
void ReadResponseHistory(const JsonField& body, Conversation& conversation, ResponseForm& form);

// The settings `text` and `reasoning`, which the body and an item may both give.
void ReadTextFormat(const JsonField& text, Conversation& conversation);
void ReadReasoning(const JsonField& reasoning, Conversation& conversation);

}  // namespace culet::server
