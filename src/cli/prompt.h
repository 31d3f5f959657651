// A prompt is read before the model is fetched, so that a mistake in it costs no download.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "cli/arguments.h"
#include "cli/opened_model.h"

namespace culet {

struct IdsPrompt {
  std::vector<TokenId> ids;
  std::string source;
};

struct RawPrompt {
  std::string text;
};

using Prompt = std::variant<IdsPrompt, RawPrompt, ChatRequest>;

// If `sampling` is given, a request file fills what is unset in it.
Prompt ReadPrompt(const PromptArguments& arguments, SamplingArguments* sampling = nullptr);

std::vector<TokenId> EncodePrompt(const Prompt& prompt, const OpenedModel& model);

// The system message and the thinking switch, with no user's message yet.
ChatRequest StartChat(const PromptArguments& arguments);

bool IsBlank(std::string_view text);

}  // namespace culet
