#include "frontend/keep_meaning.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "base/error.h"
#include "frontend/tool_results.h"
#include "text/chat/chat_formats.h"
#include "text/special_tokens.h"

namespace culet {
namespace {

using Messages = std::vector<ChatMessage>;

bool IsText(const ContentPart& part) { return part.kind == ContentPart::Kind::kText; }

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
  joined.reserve(message.parts.size());  // So that `open` stays valid.
  std::string* open = nullptr;
  for (ContentPart& part : message.parts) {
    if (IsText(part) && open != nullptr) {
      JoinText(*open, part.text);
      continue;
    }
    ContentPart& kept = joined.emplace_back(std::move(part));
    if (IsText(kept)) open = &kept.text;
    if (!IsText(kept) && message.role != "tool") open = nullptr;
  }
  message.parts = std::move(joined);
}

// As the template does, cuts a thought that a client has left before an answer, an unclosed one to
// the end. The template would also cut where the answer only speaks of a marker.
void CutThought(std::string& text) {
  const std::string opener = std::string(special::kChannelOpen).append(special::kThoughtLabel);
  const size_t start = std::min(text.find_first_not_of(" \n"), text.size());
  if (text.compare(start, opener.size(), opener) != 0) return;
  const size_t close = text.find(special::kChannelClose);
  text.erase(0, close == std::string::npos ? close : close + special::kChannelClose.size());
}

// The template has no place for names. A lone assistant needs none, and would learn to write it.
void NameSpeakers(Messages& messages) {
  std::set<std::string> assistants;
  for (const ChatMessage& message : messages) {
    if (IsModelMessage(message) && !message.name.empty()) assistants.insert(message.name);
  }
  for (ChatMessage& message : messages) {
    if (message.name.empty() || message.role == "tool") continue;
    if (IsModelMessage(message) && (assistants.size() < 2 || message.parts.empty())) continue;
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
        !last->tool_responses.empty()) {
      joined.push_back(std::move(message));
      continue;
    }
    JoinText(last->reasoning, message.reasoning);
    MoveParts(message, *last);
    std::ranges::move(message.tool_calls, std::back_inserter(last->tool_calls));
    last->tool_responses = std::move(message.tool_responses);
  }
  messages = std::move(joined);
}

// The template writes a message's text after its calls' results, and runs the next answer into it.
void JoinAcrossResults(Messages& messages) {
  ChatMessage* caller = nullptr;
  for (ChatMessage& message : messages) {
    if (message.role == "tool") continue;
    const bool answers = message.role == "assistant";
    if (answers && caller != nullptr && message.tool_calls.empty() && !message.parts.empty()) {
      MoveParts(message, *caller);
      message.parts = std::exchange(caller->parts, {});
    }
    caller = answers ? &message : nullptr;
  }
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
  Messages& messages = chat.messages;
  if (messages.empty()) return;
  for (ChatMessage& message : messages) {
    if (!IsModelMessage(message) || (chat.continue_final_message && &message == &messages.back()))
      continue;
    for (ContentPart& part : message.parts) {
      if (IsText(part)) CutThought(part.text);
    }
  }
  NameSpeakers(messages);
  JoinAnswers(messages);
  PairResults(messages);
  JoinAcrossResults(messages);
  for (ChatMessage& message : messages) JoinTexts(message);
  if (chat.continue_final_message) PrepareToContinue(chat);
}

void MoveSystemMedia(std::vector<ChatMessage>& messages) {
  if (messages.empty() || !IsSystemMessage(messages[0]) ||
      std::ranges::all_of(messages[0].parts, IsText))
    return;
  if (messages.size() == 1 || messages[1].role != "user") {
    messages.insert(messages.begin() + 1, {.role = "user"});
  }
  std::vector<ContentPart> media;
  for (ContentPart& part : std::exchange(messages[0].parts, {})) {
    (IsText(part) ? messages[0].parts : media).push_back(std::move(part));
  }
  std::ranges::move(messages[1].parts, std::back_inserter(media));
  messages[1].parts = std::move(media);
  JoinTexts(messages[0]);
}

}  // namespace culet
