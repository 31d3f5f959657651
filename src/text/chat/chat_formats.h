// The renderers behind RenderChat.
#pragma once

#include <vector>

#include "text/chat/chat.h"

namespace culet {

inline bool IsSystemMessage(const ChatMessage& message) {
  return message.role == "system" || message.role == "developer";
}

inline bool IsModelMessage(const ChatMessage& message) {
  return message.role == "assistant" || message.role == "model";
}

std::vector<PromptPiece> RenderGemma4Chat(const ChatRequest& request, ChatFormat format);
std::vector<PromptPiece> RenderGemma3Chat(const ChatRequest& request);

}  // namespace culet
