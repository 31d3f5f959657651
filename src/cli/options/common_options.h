// The groups of options that several commands share.
#pragma once

#include <string_view>

#include "cli/options/arguments.h"
#include "cli/options/option_table.h"
#include "hub/hub.h"

namespace culet {

// `fallback` is what the help names as the default.
void AddModel(OptionTable& command, Arguments& arguments,
              std::string_view fallback = kDefaultModel);
void AddProjector(OptionTable& command, Arguments& arguments);
void AddQuantize(OptionTable& command, Arguments& arguments);
void AddJson(OptionTable& command, Arguments& arguments);
void AddChatFormat(OptionTable& command, PromptArguments& prompt);
void AddPrompt(OptionTable& command, PromptArguments& prompt);
void AddImageTokens(Section section, MediaOptions& options);
void AddMedia(OptionTable& command, PromptArguments& prompt);
void AddSampling(OptionTable& command, Arguments& arguments);
void AddEngine(OptionTable& command, EngineOptions& engine);
void AddDrafting(OptionTable& command, Arguments& arguments,
                 std::string_view fallback = "the model's own drafter, else lookup");

// So that the budget is not charged for logits that are never made.
void ExpectOneStream(OptionTable& command, EngineOptions& engine);

}  // namespace culet
