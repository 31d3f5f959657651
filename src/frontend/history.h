// Writes a conversation's messages for the protocols that give them as a flat series of items.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/json_field.h"
#include "text/chat/chat.h"

namespace culet {

using Parts = std::vector<ContentPart>;

inline ContentPart TextPart(std::string text) {
  return {ContentPart::Kind::kText, std::move(text)};
}

// What the model wrote in one go becomes one message, and whatever comes between its calls and
// their results is put after the results.
class History {
 public:
  // In the order of the conversation. Errors name `origin`.
  void AddSystem(const JsonField& origin, const Parts& parts);
  void AddUser(Parts parts);
  void AddReasoning(const std::string& text);
  void AddAnswer(const JsonField& origin, const Parts& parts);
  void AddCall(ToolCall call);
  void AddResult(const JsonField& call_id, Parts parts);

  // Fails if there are none.
  std::vector<ChatMessage> TakeMessages(const JsonField& origin);

 private:
  ChatMessage& AddMessage(ChatMessage message);
  void EndResults();
  ChatMessage& ModelMessage();

  std::vector<ChatMessage> messages_;
  std::set<std::string> call_ids_;          // Of the model's last message.
  std::vector<ChatMessage> after_results_;  // Held back while results for those may come.
};

}  // namespace culet
