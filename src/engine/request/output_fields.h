// The fields of a request's body that fix the form of the reply. All of these throw FieldError.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/request/request_fields.h"

namespace culet {

// As JSON Schema.
extern const char* const kResponseFormatSchema;
extern const char* const kToolChoiceSchema;

void ReadResponseFormat(const nlohmann::ordered_json& format, GenerationSettings& settings);

// `tools` is the body's list, from which `chat` has its own.
void ReadTools(const nlohmann::ordered_json& tools, const ChatRequest& chat, OutputRules& rules);
// After ReadTools().
void ReadToolChoice(const nlohmann::ordered_json& choice, GenerationSettings& settings);

}  // namespace culet
