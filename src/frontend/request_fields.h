// The table of a request's fields, which every route reads.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "frontend/conversation.h"
#include "frontend/field.h"

namespace culet {

// A body's fields are read in this order, and of two names for one setting the later holds.
using BodyFields = FieldTable<Conversation>;

enum class BodyKind : uint8_t {
  kChat,        // All of a chat-completions body.
  kCompletion,  // Of a text completion, all but its prompt.
  kPrompt,      // Those of a chat that decide its prompt.
  kOther,       // Those for any other protocol that generates: sampling, media and the like.
};

// A protocol's `own` fields, and after them those of the table that have other names.
BodyFields FieldsOf(BodyKind kind, BodyFields own = {});
const BodyFields& ChatFields();

// One of ChatFields(), which a protocol may read from a place of its own.
const Field<Conversation>& ChatField(std::string_view name);

// Warns of members that are not among the fields, or refuses them, as the policy says.
void CheckFieldNames(const Json& body, const BodyFields& fields, const RoutePolicy& policy);

// That, and then checks and stores every field.
void ReadBody(const Json& body, const BodyFields& fields, Conversation& conversation);

Conversation ReadChatBody(const Json& body, const RoutePolicy& policy);

// For a Speller: how a body gives this setting, if it can.
std::optional<std::string> SpellInBody(std::string_view name);

// JSON Schemas that refer to those of the OpenAPI document.
std::string SchemaNamed(std::string_view name);
std::string SchemaOfList(std::string_view item, int fewest = 0);

}  // namespace culet
