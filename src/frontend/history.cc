#include "frontend/history.h"

#include <algorithm>
#include <iterator>

namespace culet {

void History::AddMessage(ChatMessage message) {
  being_written_.reset();
  messages_.push_back(std::move(message));
}

void History::AddSystem(Parts parts) {
  std::erase(parts, TextPart(""));
  if (parts.empty()) return;
  if (!messages_.empty()) return AddMessage({.role = "system", .parts = std::move(parts)});
  std::ranges::move(parts, std::back_inserter(system_));
}

void History::AddUser(Parts parts) { AddMessage({.role = "user", .parts = std::move(parts)}); }

ChatMessage& History::ModelMessage() {
  if (!being_written_) {
    unanswered_.clear();
    being_written_ = messages_.size();
    messages_.push_back({.role = "assistant"});
  }
  return messages_[*being_written_];
}

void History::AddReasoning(const std::string& text) {
  if (text.empty()) return;
  std::string& reasoning = ModelMessage().reasoning;
  if (!reasoning.empty() && reasoning.back() != '\n') reasoning += "\n\n";
  reasoning += text;
}

void History::AddAnswer(Parts parts) {
  std::ranges::move(parts, std::back_inserter(ModelMessage().parts));
}

void History::AddCall(ToolCall call) {
  std::vector<ToolCall>& calls = ModelMessage().tool_calls;

  unanswered_.insert(call.id);

  calls.push_back(std::move(call));
}

void History::AddResult(const std::string& call_id, Parts parts, const std::string& tool) {
  unanswered_.erase(call_id);
  AddMessage({.role = "tool", .parts = std::move(parts), .tool_call_id = call_id, .name = tool});
}

void History::AddHostedResult(const std::string& call_id, Parts parts) {
  const std::optional<size_t> caller =
      unanswered_.contains(call_id) ? being_written_ : std::nullopt;
  AddResult(call_id, std::move(parts));
  if (!unanswered_.empty()) being_written_ = caller;
}

void History::Restart() {
  messages_.clear();
  being_written_.reset();
  unanswered_.clear();
}

std::vector<ChatMessage> History::TakeMessages(const JsonField& origin) {
  if (!system_.empty()) {
    messages_.insert(messages_.begin(), {.role = "system", .parts = std::move(system_)});
  }
  if (messages_.empty()) origin.Refuse("at least one message");
  return std::move(messages_);
}

}  // namespace culet
