#include "frontend/old_turns.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <span>
#include <utility>

#include "media/limits.h"
#include "text/chat/chat_formats.h"

namespace culet {
namespace {

// A little more than the message takes in a prompt. Other media than pictures would have to be
// opened, and so count as enough.
int64_t AmpleTokens(const ChatMessage& message, const Tokenizer& tokenizer) {
  constexpr int64_t kMarkerTokens = 16;
  int64_t others = kMarkerTokens * (1 + std::ssize(message.tool_calls));
  std::string text = message.reasoning + message.json_content;
  for (const ToolCall& call : message.tool_calls) text += call.name + call.name + call.arguments;
  for (const ToolResponse& response : message.tool_responses) text += response.value;
  for (const ContentPart& part : message.parts) {
    if (part.kind == ContentPart::Kind::kText) {
      text += part.text;
    } else {
      others += part.kind == ContentPart::Kind::kImage
                    ? std::ranges::max(kImageBudgets) + kMarkerTokens
                    : std::numeric_limits<int>::max();
    }
  }
  return std::ssize(tokenizer.Encode(text)) + others;
}

int64_t CountMedia(const ChatMessage& message) {
  return std::ssize(message.parts) -
         std::ranges::count(message.parts, ContentPart::Kind::kText, &ContentPart::kind);
}

}  // namespace

size_t DropOldTurns(ChatRequest& chat, int64_t tokens, const Tokenizer& tokenizer) {
  std::vector<ChatMessage>& messages = chat.messages;
  size_t question = 0;
  size_t last_round = 0;
  int64_t media = 0;
  for (size_t i = 0; i < messages.size(); ++i) {
    media += CountMedia(messages[i]);
    if (messages[i].role == "user") question = i;
    if (messages[i].role == "user" || messages[i].role == "assistant") last_round = i;
  }
  std::vector<ChatMessage> kept;
  size_t next = 0;
  for (int64_t saved = 0; next < last_round; ++next) {
    ChatMessage& message = messages[next];
    const bool starts_a_part = message.role == (next > question ? "assistant" : "user");
    if ((starts_a_part || next == 0) && saved >= tokens && media <= kMaxMediaParts) break;
    if (IsSystemMessage(message) || (next == question && message.role == "user")) {
      kept.push_back(std::move(message));
    } else {
      saved += AmpleTokens(message, tokenizer);
      media -= CountMedia(message);
    }
  }
  const size_t dropped = next - kept.size();
  std::ranges::move(std::span(messages).subspan(next), std::back_inserter(kept));
  messages = std::move(kept);
  return dropped;
}

}  // namespace culet
