// The fields of a request's body that say how to generate, for the command line and the server.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <span>

#include "engine/request/field_table.h"
#include "engine/request/request.h"
#include "text/chat/chat.h"
#include "text/output_rules.h"

namespace culet {

enum class BodyKind : uint8_t { kChat, kCompletion };

// Not among them are the prompt's fields (messages, tools, chat_template_kwargs, prompt, echo) and
// the protocol's (model, n, best_of, stream, stream_options, user and the like).
std::span<const FieldSpec> GenerationFields(BodyKind kind);

struct GenerationSettings {
  Request request;  // With no prompt, grammar or callbacks yet.
  OutputRules rules;
};

// These read the members of `body` that GenerationFields() lists, skip all others, and throw
// FieldError. `chat` is what ParseChatRequest() made of the same body; `reasoning_effort` sets its
// `enable_thinking`, unless the body's chat_template_kwargs do.
GenerationSettings ReadChatFields(const nlohmann::ordered_json& body, ChatRequest& chat);
GenerationSettings ReadCompletionFields(const nlohmann::ordered_json& body);

// Returns the request with its grammar compiled, and throws FieldError for a schema that cannot be
// enforced or a token id that the vocabulary lacks. Any thread may call it, and the first call for
// a tokenizer may take a tenth of a second. The result can be copied for each of `n` choices.
Request CompileRequest(GenerationSettings settings, const Tokenizer& tokenizer);

}  // namespace culet
