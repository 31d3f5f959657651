#include "frontend/history.h"

#include <algorithm>
#include <iterator>

namespace culet {
namespace {

void AppendOnlyText(const JsonField& origin, const Parts& parts, Parts& target) {
  for (const ContentPart& part : parts) {
    if (part.kind != ContentPart::Kind::kText) {
      Fail("{}: expected only text here, found media; move it to a user message", origin.path());
    }
    target.push_back(part);
  }
}

}  // namespace

ChatMessage& History::AddMessage(ChatMessage message) {
  return (call_ids_.empty() ? messages_ : after_results_).emplace_back(std::move(message));
}

void History::EndResults() {
  std::ranges::move(after_results_, std::back_inserter(messages_));
  after_results_.clear();
  call_ids_.clear();
}

void History::AddSystem(const JsonField& origin, const Parts& parts) {
  if (std::ranges::all_of(parts, [](const ContentPart& part) { return part == TextPart(""); }))
    return;
  // Only the first message goes in the system turn, so those that open the conversation are joined.
  const bool joins = messages_.size() == 1 && messages_[0].role == "system";
  AppendOnlyText(origin, parts, (joins ? messages_[0] : AddMessage({.role = "system"})).parts);
}

void History::AddUser(Parts parts) { AddMessage({.role = "user", .parts = std::move(parts)}); }

ChatMessage& History::ModelMessage() {
  if (!after_results_.empty() || messages_.empty() || messages_.back().role != "assistant") {
    EndResults();
    messages_.push_back({.role = "assistant"});
  }
  return messages_.back();
}

void History::AddReasoning(const std::string& text) {
  if (!text.empty()) ModelMessage().reasoning += text;
}

void History::AddAnswer(const JsonField& origin, const Parts& parts) {
  AppendOnlyText(origin, parts, ModelMessage().parts);
}

void History::AddCall(ToolCall call) {
  std::vector<ToolCall>& calls = ModelMessage().tool_calls;
  call_ids_.insert(call.id);
  calls.push_back(std::move(call));
}

void History::AddResult(const JsonField& call_id, Parts parts) {
  const std::string id = call_id.Name();
  if (!call_ids_.contains(id)) call_id.Refuse("the id of a call in the model's last message");
  messages_.push_back({.role = "tool", .parts = std::move(parts), .tool_call_id = id});
}

std::vector<ChatMessage> History::TakeMessages(const JsonField& origin) {
  EndResults();
  if (messages_.empty()) origin.Refuse("at least one message");
  return std::move(messages_);
}

}  // namespace culet
