// What fixes the form of a reply. All of these throw FieldError.
#pragma once

#include <set>
#include <string>

#include "base/json_field.h"
#include "frontend/conversation.h"

namespace culet {

// In no protocol's words. Errors name `origin`. The conversation has its tools already.
void RequireSchema(const JsonField& schema, bool strict, Conversation& conversation);
void RequireTool(const JsonField& origin, const std::string& name, Conversation& conversation);
void ChooseTools(const JsonField& origin, ToolChoice choice, Conversation& conversation);
// `mode` is "auto" or "required".
void AllowTools(const JsonField& mode, const std::set<std::string>& names,
                Conversation& conversation);

// As a chat-completions body has them, with their JSON Schemas.
void ReadResponseFormat(const JsonField& format, Conversation& conversation);
void ReadToolChoice(const JsonField& choice, Conversation& conversation);
extern const char* const kResponseFormatSchema;
extern const char* const kToolChoiceSchema;

}  // namespace culet
