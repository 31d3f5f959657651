// A prompt is read before the model is fetched, so that a mistake in it costs no download.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "cli/options/arguments.h"
#include "cli/run/attachments.h"
#include "cli/run/opened_model.h"
#include "engine/prompt/prompt_builder.h"
#include "engine/request/request_fields.h"

namespace culet {

struct IdsPrompt {
  std::vector<TokenId> ids;
  std::string source;
};

struct RawPrompt {
  std::string text;
};

struct ChatPrompt {
  ChatRequest request;
  AttachedFiles files;
};

using Prompt = std::variant<IdsPrompt, RawPrompt, ChatPrompt>;

// `settings`, if given, gets those of a request file, and whether the model may think.
Prompt ReadPrompt(const PromptArguments& arguments, GenerationSettings* settings = nullptr);

// The files of `prompt` take the place of `options.open`.
PreparedPrompt EncodePrompt(const Prompt& prompt, const OpenedModel& model, PromptOptions options);

// For a prompt that is to run, and so must fit the context.
PromptOptions OptionsToRun(const OpenedModel& model, const EngineOptions& engine);

// The system message, the thinking switch and the media options, with no user's message yet.
ChatRequest StartChat(const PromptArguments& arguments);

bool IsBlank(std::string_view text);

}  // namespace culet
