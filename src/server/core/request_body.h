// The fields of each kind of body. One table validates a request and describes it in OpenAPI.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string_view>
#include <vector>

#include "engine/request/field_table.h"

namespace culet::server {

class ApiCall;

inline constexpr int kMaxChoices = 128;  // Of one request: `n` times its prompts.
// A full context is about 1 MiB of text, or 262,144 ids. A value takes many times its text's size.
inline constexpr size_t kMaxTextBytes = 16 << 20;
inline constexpr size_t kMaxJsonValues = 1 << 21;

enum class Body : uint8_t {
  kChat,
  kCompletion,
  kTranscription,
  kTokenize,
  kDetokenize,
  kMessages,
  kCountTokens,
  kResponse
};

struct BodyField {
  FieldSpec spec;
  bool required = false;
  bool checked_here = true;  // Or by the engine's reader of the same table.
};

const std::vector<BodyField>& BodyFields(Body kind);

// In any kind of body.
bool IsKnownField(std::string_view name);

// Throws for a field that is missing, out of bounds or unsupported, and warns of an unknown one.
// Structured fields are left to their readers.
void CheckBody(Body kind, const nlohmann::ordered_json& body);

// Parses and checks the call's body, and frees its text, which may be large.
nlohmann::ordered_json TakeBody(ApiCall& call, Body kind);

// Throws if the text is over its limit, or there is no memory for the work.
void ReserveForTokenizing(ApiCall& call, size_t text_bytes);

void RespondWithNotices(ApiCall& call, nlohmann::ordered_json answer);

// Null if it is missing.
const nlohmann::ordered_json& Member(const nlohmann::ordered_json& object, std::string_view name);

}  // namespace culet::server
