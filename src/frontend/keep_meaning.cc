#include "frontend/keep_meaning.h"

#include <algorithm>
#include <deque>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/error.h"

namespace culet {
namespace {

using Messages = std::vector<ChatMessage>;

bool IsText(const ContentPart& part) { return part.kind == ContentPart::Kind::kText; }

bool IsByModel(const ChatMessage& message) {
  return message.role == "assistant" || message.role == "model";
}

bool AwaitsResults(const ChatMessage& message) {
  return !message.tool_calls.empty() && message.tool_responses.empty();
}

// A blank line goes between texts that bring no gap of their own.
void JoinText(std::string& text, const std::string& more) {
  constexpr std::string_view kGaps = " \t\r\n";
  if (!text.empty() && !more.empty() && kGaps.find(text.back()) == std::string_view::npos &&
      more.front() != '\n') {
    text += "\n\n";
  }
  text += more;
}

// The template trims each text and runs it into the next. In a result it does so across media too.
void JoinTexts(ChatMessage& message) {
  std::vector<ContentPart> joined;
  std::optional<size_t> open;
  for (ContentPart& part : message.parts) {
    if (IsText(part) && open) {
      JoinText(joined[*open].text, part.text);
      continue;
    }
    if (IsText(part)) open = joined.size();
    if (!IsText(part) && message.role != "tool") open.reset();
    joined.push_back(std::move(part));
  }
  message.parts = std::move(joined);
}

// The template has no place for names. A lone assistant needs none, and would learn to write it.
void NameSpeakers(Messages& messages) {
  std::set<std::string> assistants;
  for (const ChatMessage& message : messages) {
    if (IsByModel(message) && !message.name.empty()) assistants.insert(message.name);
  }
  for (ChatMessage& message : messages) {
    if (message.name.empty() || message.role == "tool") continue;
    if (IsByModel(message) && (assistants.size() < 2 || message.parts.empty())) continue;
    message.parts.insert(message.parts.begin(), {ContentPart::Kind::kText, message.name + ": "});
  }
}

void MoveParts(ChatMessage& from, ChatMessage& to) {
  std::ranges::move(from.parts, std::back_inserter(to.parts));
}

// The template runs the model's neighbouring messages together.
void JoinAnswers(Messages& messages) {
  Messages joined;
  for (ChatMessage& message : messages) {
    ChatMessage* last = joined.empty() ? nullptr : &joined.back();
    if (last == nullptr || last->role != "assistant" || message.role != "assistant" ||
        !last->tool_calls.empty() || !last->tool_responses.empty()) {
      joined.push_back(std::move(message));
      continue;
    }
    JoinText(last->reasoning, message.reasoning);
    MoveParts(message, *last);
    last->tool_calls = std::move(message.tool_calls);
    last->tool_responses = std::move(message.tool_responses);
  }
  messages = std::move(joined);
}

// Gemma's results carry no ids: the first belongs to the first call, and so on.
Messages InOrderOfCalls(Messages results, const std::vector<ToolCall>& calls) {
  std::map<std::string_view, std::deque<size_t>> places;  // Some clients give all calls one id.
  for (size_t i = 0; i < calls.size(); ++i) places[calls[i].id].push_back(i);
  std::vector<std::optional<ChatMessage>> slots(calls.size());
  Messages strays;
  Messages afterwards;  // More results of the last call, which can be taken for no other's.
  for (ChatMessage& result : results) {
    const auto found = places.find(result.tool_call_id);
    if (found == places.end()) {
      strays.push_back(std::move(result));
      continue;
    }
    std::deque<size_t>& left = found->second;
    if (slots[left.front()] && left.size() > 1) left.pop_front();
    std::optional<ChatMessage>& slot = slots[left.front()];
    if (!slot) {
      slot = std::move(result);
      continue;
    }
    if (&slot == &slots.back()) {
      afterwards.push_back(std::move(result));
      continue;
    }
    for (ChatMessage* each : {&*slot, &result}) {  // More of the same call's result.
      if (each->json_content.empty()) continue;
      each->parts = {{ContentPart::Kind::kText, std::exchange(each->json_content, {})}};
    }
    MoveParts(result, *slot);
  }
  // Results with no known id take the free places in turn. A place before a result cannot stay
  // empty.
  while (!slots.empty() && !slots.back()) slots.pop_back();
  Messages ordered;
  auto stray = strays.begin();
  for (std::optional<ChatMessage>& slot : slots) {
    if (!slot && stray != strays.end()) slot = std::move(*stray++);
    if (!slot) {
      slot = TextMessage("tool", "(no result)");
      slot->tool_call_id = calls[ordered.size()].id;
    }
    ordered.push_back(std::move(*slot));
  }
  std::ranges::move(afterwards, std::back_inserter(ordered));
  std::move(stray, strays.end(), std::back_inserter(ordered));
  return ordered;
}

// Results go straight after their calls, before whatever came between.
void OrderResults(Messages& messages) {
  Messages ordered;
  for (auto next = messages.begin(); next != messages.end();) {
    ordered.push_back(std::move(*next++));
    if (!AwaitsResults(ordered.back())) continue;
    Messages results;
    Messages others;
    for (; next != messages.end() && !IsByModel(*next) && next->tool_calls.empty(); ++next) {
      (next->role == "tool" ? results : others).push_back(std::move(*next));
    }
    results = InOrderOfCalls(std::move(results), ordered.back().tool_calls);
    std::ranges::move(results, std::back_inserter(ordered));
    std::ranges::move(others, std::back_inserter(ordered));
  }
  messages = std::move(ordered);
}

void PrepareToContinue(ChatRequest& chat) {
  ChatMessage& last = chat.messages.back();
  if (last.role != "assistant" || !last.tool_calls.empty() || !last.tool_responses.empty() ||
      !std::ranges::all_of(last.parts, IsText)) {
    Fail(
        "messages: to be continued, the last message must be the assistant's, and only text; add "
        "the results of any calls that it makes");
  }
  std::erase_if(last.parts, [](const ContentPart& part) { return part.text.empty(); });
  if (!last.parts.empty() || !last.reasoning.empty()) return;
  chat.messages.pop_back();
  chat.continue_final_message = false;
  chat.add_generation_prompt = true;
}

}  // namespace

void KeepMeaning(ChatRequest& chat) {
  NameSpeakers(chat.messages);
  JoinAnswers(chat.messages);
  OrderResults(chat.messages);
  for (ChatMessage& message : chat.messages) JoinTexts(message);
  if (chat.continue_final_message && !chat.messages.empty()) PrepareToContinue(chat);
}

}  // namespace culet
