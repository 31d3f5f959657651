// A prompt is read before the model is fetched, so that a mistake in it costs no download.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/options/arguments.h"
#include "frontend/conversation.h"
#include "frontend/open_model.h"

namespace culet {

struct Prompt {
  Conversation conversation;  // It has no messages if one of the next two is given.
  std::optional<std::string> raw_text;
  std::vector<TokenId> ids;
  std::string ids_source;
};

// With `max_choices`, a request file may ask for that many.
Prompt ReadPrompt(const PromptArguments& arguments, int max_choices = kMaxChoices);

// The system message and all the options, with no user's message yet.
Conversation StartConversation(const PromptArguments& arguments);

// As the models were trained: sound after the text, and all else before it.
ChatMessage UserMessage(const std::vector<ContentPart>& media, const std::string& text);

// For a prompt that is to run, and so must fit the context.
PromptOptions OptionsToRun(const OpenedModel& model, const EngineOptions& engine);

Request PrepareRequest(Prompt prompt, const OpenedModel& model, const PromptOptions& options);
PreparedPrompt BuildPrompt(Prompt prompt, const OpenedModel& model, const PromptOptions& options);

bool IsBlank(std::string_view text);

}  // namespace culet
