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
  for (ContentPart& part : parts) {
    const bool is_text = part.kind == ContentPart::Kind::kText;
    (is_text ? system_texts_ : system_media_).push_back(std::move(part));
  }
}

void History::AddUser(Parts parts) { AddMessage({.role = "user", .parts = std::move(parts)}); }

ChatMessage& History::ModelMessage() {
  if (!being_written_) {
    call_ids_.clear();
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
  call_ids_.insert(call.id);
  unanswered_.insert(call.id);
  called_[call.id] = call.name;
  calls.push_back(std::move(call));
}

void History::AddResult(const std::string& call_id, Parts parts, const std::string& tool) {
  if (call_ids_.contains(call_id)) {
    unanswered_.erase(call_id);
    return AddMessage({.role = "tool", .parts = std::move(parts), .tool_call_id = call_id});
  }
  const auto found = called_.find(call_id);
  const std::string& name = found == called_.end() ? tool : found->second;
  // A name is given once and may be repeated often, so its length is bounded.
  const std::string heading = name.empty() ? "Result of an earlier tool call:\n"
                                           : fmt::format("Result of a call to {:.200}:\n", name);
  parts.insert(parts.begin(), TextPart(heading));
  AddUser(std::move(parts));
}

void History::AddHostedResult(const std::string& call_id, Parts parts) {
  const std::optional<size_t> caller = call_ids_.contains(call_id) ? being_written_ : std::nullopt;
  AddResult(call_id, std::move(parts));
  if (!unanswered_.empty()) being_written_ = caller;
}

void History::Restart() {
  messages_.clear();
  being_written_.reset();
  call_ids_.clear();
}

std::vector<ChatMessage> History::TakeMessages(const JsonField& origin) {
  // The system turn holds only text, so its media open the user's.
  if (!system_media_.empty()) {
    if (messages_.empty() || messages_[0].role != "user") {
      messages_.insert(messages_.begin(), {.role = "user"});
    }
    Parts& parts = messages_[0].parts;
    parts.insert(parts.begin(), std::make_move_iterator(system_media_.begin()),
                 std::make_move_iterator(system_media_.end()));
  }
  if (!system_texts_.empty()) {
    messages_.insert(messages_.begin(), {.role = "system", .parts = std::move(system_texts_)});
  }
  if (messages_.empty()) origin.Refuse("at least one message");
  return std::move(messages_);
}

}  // namespace culet
