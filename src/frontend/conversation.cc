#include "frontend/conversation.h"

#include <algorithm>
#include <utility>

#include "engine/request/refusal.h"
#include "frontend/field.h"
#include "text/grammar/reply_grammar.h"

namespace culet {
namespace {

// The chat format would run neighbouring texts together.
void JoinTexts(std::vector<ContentPart>& parts) {
  std::vector<ContentPart> joined;
  for (ContentPart& part : parts) {
    const bool is_text = part.kind == ContentPart::Kind::kText;
    if (is_text && part.text.empty()) continue;
    if (is_text && !joined.empty() && joined.back().kind == part.kind) {
      joined.back().text += "\n\n" + part.text;
    } else {
      joined.push_back(std::move(part));
    }
  }
  parts = std::move(joined);
}

void CheckBiases(std::span<const TokenBias> biases, int vocabulary_size) {
  // Leading zeros give one id any number of keys.
  if (std::ssize(biases) > vocabulary_size) {
    RefuseField("logit_bias", fmt::format("for at most {} tokens", vocabulary_size), biases.size());
  }
  for (const TokenBias& bias : biases) {
    if (bias.id < vocabulary_size) continue;
    RefuseField("logit_bias", fmt::format("for token ids from 0 to {}", vocabulary_size - 1),
                bias.id);
  }
}

void LowerOutputLimit(int limit, Request& request) {
  const int64_t room = limit - std::ssize(request.prompt);
  if (room < 1) {
    throw Refusal({.needed_tokens = std::ssize(request.prompt), .limit_tokens = limit - 1},
                  "that leaves no room for a reply");
  }
  if (request.max_tokens > room) request.max_tokens = static_cast<int>(room);
}

}  // namespace

void Conversation::AddTool(Tool tool, bool strict, std::string source) {
  rules.tools.push_back({tool.name, tool.parameters, strict, std::move(source)});
  chat.tools.push_back(std::move(tool));
}

PreparedPrompt BuildPrompt(Conversation conversation, const PromptBuilder& builder,
                           PromptOptions options) {
  if (conversation.policy.files != FileAccess::kAllowed) {
    options.open = [&](const std::string& name) { return conversation.files.Get(name); };
  }
  for (ChatMessage& message : conversation.chat.messages) {
    if (conversation.policy.joins_texts) JoinTexts(message.parts);
  }
  return builder.Build(conversation.chat, options);
}

Request CompileRequest(const Conversation& conversation, const Tokenizer& tokenizer) {
  Request request = conversation.request;
  CheckBiases(request.sampling.logit_bias, tokenizer.size());
  if (conversation.rules.empty()) return request;
  OutputRules rules = conversation.rules;
  rules.may_think = conversation.chat.enable_thinking;
  try {
    request.grammar = std::make_shared<const ReplyGrammar>(rules, tokenizer);
  } catch (const SchemaError& error) {
    throw FieldError(error.source(), error.what());
  }
  return request;
}

Request PrepareRequest(Conversation conversation, const PromptBuilder& builder,
                       const PromptOptions& options) {
  Request request = CompileRequest(conversation, builder.tokenizer());
  const RoutePolicy policy = conversation.policy;
  PreparedPrompt prompt = BuildPrompt(std::move(conversation), builder, options);
  request.prompt = std::move(prompt.ids);
  request.media = std::move(prompt.media);
  if (policy.lowers_output_limit && options.max_tokens) {
    LowerOutputLimit(*options.max_tokens, request);
  }
  return request;
}

}  // namespace culet
