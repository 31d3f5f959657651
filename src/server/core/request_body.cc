#include "server/core/request_body.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "base/json.h"
#include "base/log.h"
#include "engine/request/request_fields.h"
#include "server/core/call.h"

namespace culet::server {
namespace {

using Fields = std::vector<BodyField>;
using enum FieldType;

constexpr int kMaxNameLength = 1024;
constexpr int kMaxHintLength = 8192;
constexpr std::string_view kNoEffect = "Accepted, with no bearing on the reply.";

BodyField Structured(std::string_view name, std::string_view description, std::string schema,
                     bool required = false) {
  return {{name, kStructured, description, 0, 0, std::move(schema)}, required};
}

BodyField Unsupported(std::string_view name, std::string neutral) {
  return {{name, kUnsupported, "Not supported.", 0, 0, std::move(neutral)}};
}

BodyField Text(std::string_view name, std::string_view description, int longest = kMaxNameLength) {
  return {{name, kString, description, 0, static_cast<double>(longest)}};
}

std::string Reference(std::string_view schema) {
  return fmt::format(R"({{"$ref":"#/components/schemas/{}"}})", schema);
}

std::string ListOf(std::string_view schema, int fewest = 0) {
  return fmt::format(R"({{"type":"array","minItems":{},"items":{}}})", fewest, Reference(schema));
}

BodyField Model() { return Text("model", "Any name. The reply names the model that answered."); }

BodyField Stream() {
  return {{"stream", kBoolean, "Send server-sent events as the reply is written."}};
}

BodyField CacheSalt() {
  return Text("cache_salt", "Only requests with the same salt share cached prompts.");
}

// What ParseChatRequest() reads, with its bounds.
Fields ConversationFields(bool required) {
  return {
      Structured("messages", "The conversation.", ListOf("Message", 1), required),
      Structured("tools", "Functions that the model may call.", ListOf("Tool")),
      Structured("chat_template_kwargs", "Switches of the chat format.",
                 Reference("TemplateOptions")),
      {{"add_generation_prompt", kBoolean, "End the prompt with the start of the model's turn."}},
      Structured("image_tokens", "Most soft tokens for a picture or page.",
                 fmt::format(R"({{"enum":[{}]}})", fmt::join(kImageBudgets, ","))),
      {{"fps", kNumber, "Frames to take from each second of a video.", kMinFps, kMaxFps}},
      {{"max_frames", kInteger, "Most frames to take from a video.", 1, kMaxVideoFrames}},
      {{"video_audio", kBoolean, "Let the model hear each video's sound track."}}};
}

// The engine's table, and around it the protocol's. Where both have a name, the protocol's holds.
Fields WithGenerationFields(Fields fields, BodyKind kind) {
  const Fields shared = {
      Model(),
      {{"n", kInteger, "Choices to generate. Choice i takes `seed` plus i.", 1, kMaxChoices}},
      Stream(),
      Structured("stream_options", "With `stream`.", Reference("StreamOptions")),
      CacheSalt(),
      Unsupported("best_of", "1"),
      Text("user", kNoEffect),
      Text("safety_identifier", kNoEffect),
      Text("service_tier", kNoEffect),
      Text("prompt_cache_key", kNoEffect),
      Text("prompt_cache_retention", kNoEffect),
      Structured("metadata", kNoEffect, "{}"),
      {{"store", kBoolean, "Accepted, but nothing is stored."}}};
  fields.insert(fields.end(), shared.begin(), shared.end());
  for (const FieldSpec& spec : GenerationFields(kind)) {
    const auto same_name = [&](const BodyField& field) { return field.spec.name == spec.name; };
    if (std::ranges::none_of(fields, same_name)) fields.push_back({spec, false, false});
  }
  return fields;
}

Fields CompletionFields() {
  const std::string ids = ListOf("TokenId", 1);
  const std::string prompt = fmt::format(
      R"({{"anyOf":[{0},{1},{{"type":"array","minItems":1,"maxItems":{2},"items":{{"anyOf":[{0},{1}]}}}}]}})",
      R"({"type":"string"})", ids, kMaxChoices);
  return WithGenerationFields(
      {Structured("prompt", "Text, token ids, or a list of either.", prompt, /*required=*/true),
       {{"echo", kBoolean, "Put the prompt before the reply, and score it too with `logprobs`."}},
       Unsupported("suffix", R"("")")},
      BodyKind::kCompletion);
}

Fields TranscriptionFields() {
  Fields fields = {Structured("file", "The recording.", R"({"type":"string","format":"binary"})",
                              /*required=*/true),
                   Model(),
                   Text("language", "What is spoken: an ISO 639-1 code or a name."),
                   Text("prompt", "Names and terms that the recording may hold.", kMaxHintLength),
                   Structured("response_format", "Default: json.",
                              R"({"enum":["json","text","verbose_json","srt","vtt"]})"),
                   {{"stream", kBoolean, "Send the text of each piece as an event."}},
                   CacheSalt(),
                   Unsupported("timestamp_granularities[]", R"("segment")"),
                   Unsupported("chunking_strategy", R"("auto")"),
                   Unsupported("include[]", "null"),
                   Unsupported("known_speaker_names[]", "null"),
                   Unsupported("known_speaker_references[]", "null")};
  for (const FieldSpec& spec : GenerationFields(BodyKind::kChat)) {
    if (spec.name == "temperature") fields.push_back({spec});
  }
  return fields;
}

Fields TokenizeFields() {
  Fields fields = {
      Model(),
      Text("prompt", "Text, as /v1/completions takes it. Give this or `messages`.", kMaxTextBytes),
      {{"add_special_tokens", kBoolean, "Start `prompt` with <bos>. Default: true."}}};
  const Fields conversation = ConversationFields(/*required=*/false);
  fields.insert(fields.end(), conversation.begin(), conversation.end());
  return fields;
}

// Adds those of the engine's fields that an agent's protocol has too, or has nothing like.
Fields WithAgentFields(Fields fields, std::initializer_list<std::string_view> own) {
  constexpr std::string_view kCommon[] = {"temperature", "top_p",      "top_k",      "min_p",
                                          "seed",        "ignore_eos", "draft_width"};
  for (const BodyField& field : {Model(), Stream(), CacheSalt(), Text("service_tier", kNoEffect),
                                 Structured("metadata", kNoEffect, "{}")}) {
    fields.push_back(field);
  }
  for (const FieldSpec& spec : GenerationFields(BodyKind::kChat)) {
    if (std::ranges::count(kCommon, spec.name) + std::ranges::count(own, spec.name) > 0) {
      fields.push_back({spec, false, false});
    }
  }
  return fields;
}

BodyField OutputLimit(std::string_view name, bool required) {
  return {{name, kInteger,
           "Longest reply. Lowered to what fits, as the header Culet-Max-Tokens then says.", 1,
           std::numeric_limits<int>::max()},
          required};
}

Fields MessagesFields(bool generates) {
  return WithAgentFields(
      {Structured("messages", "The conversation.", ListOf("AnthropicMessage", 1),
                  /*required=*/true),
       OutputLimit("max_tokens", /*required=*/generates),
       Structured("system", "The system prompt.", Reference("AnthropicContent")),
       Structured("tools", "Hosted ones are left out, with a notice.", ListOf("AnthropicTool")),
       Structured("tool_choice", "Which tool must be called.", Reference("AnthropicToolChoice")),
       Structured("thinking", "Whether to reason first.", Reference("AnthropicThinking")),
       Structured("stop_sequences", "Texts that end the reply.",
                  R"({"type":"array","items":{"type":"string"}})"),
       Structured("output_config", "Its `format` holds a JSON schema for the reply.",
                  R"({"type":"object"})"),
       Structured("cache_control", "Accepted: every prompt is cached.", "{}"),
       Unsupported("output_format", "null"), Unsupported("container", "null"),
       Unsupported("mcp_servers", "[]")},
      {});
}

Fields ResponseFields() {
  return WithAgentFields(
      {Structured("input", "A user's text, or the whole conversation.", Reference("ResponseInput"),
                  /*required=*/true),
       Text("instructions", "The system prompt.", kMaxTextBytes),
       OutputLimit("max_output_tokens", /*required=*/false),
       Structured("tools", "Hosted ones are left out, with a notice.", ListOf("ResponseTool")),
       Structured("tool_choice", "auto, none, required, or a tool.",
                  R"({"anyOf":[{"enum":["auto","none","required"]},{"type":"object"}]})"),
       Structured("reasoning", "Its `effort` is a chat's `reasoning_effort`.",
                  R"({"type":"object"})"),
       Structured("text", "Its `format` is text, json_object or json_schema.",
                  R"({"type":"object"})"),
       Structured("include", "Reasoning always comes as text.",
                  R"({"type":"array","items":{"type":"string"}})"),
       Structured("stream_options", kNoEffect, "{}"),
       Text("user", kNoEffect),
       Text("safety_identifier", kNoEffect),
       Text("prompt_cache_key", kNoEffect),
       Text("prompt_cache_retention", kNoEffect),
       {{"store", kBoolean, "Accepted, but nothing is stored."}},
       Unsupported("previous_response_id", "null"),
       Unsupported("conversation", "null"),
       Unsupported("prompt", "null"),
       Unsupported("background", "false"),
       Unsupported("top_logprobs", "0"),
       Unsupported("truncation", R"("disabled")")},
      {"parallel_tool_calls", "thinking_budget"});
}

// In the order of Body.
const std::array<Fields, 8>& AllFields() {
  static const std::array<Fields, 8> kFields = {
      WithGenerationFields(ConversationFields(/*required=*/true), BodyKind::kChat),
      CompletionFields(),
      TranscriptionFields(),
      TokenizeFields(),
      Fields{Model(), Structured("tokens", "Token ids.", ListOf("TokenId"), /*required=*/true)},
      MessagesFields(/*generates=*/true),
      MessagesFields(/*generates=*/false),
      ResponseFields()};
  return kFields;
}

bool Lists(const Fields& fields, std::string_view name) {
  return std::ranges::any_of(fields, [&](const auto& field) { return field.spec.name == name; });
}

// Every value but the first follows a comma or a bracket.
size_t CountValues(std::string_view text) {
  size_t count = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (!in_string && (c == ',' || c == '[' || c == '{')) ++count;
  }
  return count;
}

// Of the keys and strings in `value`, which is called `name`, other than media.
size_t CountText(const Json& value, std::string_view name = {}) {
  constexpr std::string_view kMediaNames[] = {
      "url",       "data",      "file_data",   "image",       "audio", "video",   "image_url",
      "audio_url", "video_url", "input_audio", "input_video", "file",  "file_url"};
  if (value.is_string()) {
    const bool is_media = std::ranges::find(kMediaNames, name) != std::end(kMediaNames);
    return is_media ? 0 : value.get_ref<const std::string&>().size();
  }
  size_t bytes = 0;
  if (value.is_array()) {
    for (const Json& item : value) bytes += CountText(item, name);
  } else if (value.is_object()) {
    for (const auto& [key, item] : value.get_ref<const Json::object_t&>()) {
      bytes += key.size() + CountText(item, key);
    }
  }
  return bytes;
}

void CheckTextSize(size_t bytes) {
  if (bytes <= kMaxTextBytes) return;
  throw ApiError(413, fmt::format("the body holds more than {} bytes of text", kMaxTextBytes));
}

}  // namespace

const std::vector<BodyField>& BodyFields(Body kind) {
  return AllFields()[static_cast<size_t>(kind)];
}

bool IsKnownField(std::string_view name) {
  return std::ranges::any_of(AllFields(), [&](const Fields& list) { return Lists(list, name); });
}

void CheckBody(Body kind, const Json& body) {
  if (!body.is_object()) Fail("the body must be a JSON object, not {}", body.type_name());
  const Fields& fields = BodyFields(kind);
  for (const auto& [spec, required, checked_here] : fields) {
    const Json& value = Member(body, spec.name);
    if (value.is_null()) {
      if (!required) continue;
      throw ApiError(400, fmt::format("{} is required", spec.name), "missing_required_parameter",
                     std::string(spec.name));
    }
    if (checked_here && spec.type != kStructured) CheckField(spec, value);
  }
  for (const auto& [name, value] : body.get_ref<const Json::object_t&>()) {
    if (!value.is_null() && !Lists(fields, name)) {
      Warn("the field '{:.60}' is unknown, and has no effect", name);
    }
  }
}

Json TakeBody(ApiCall& call, Body kind) {
  const std::string text = std::exchange(call.request.body, {});
  const bool is_small = text.size() <= kSmallBodyBytes;
  const size_t values = is_small ? 0 : CountValues(text);
  if (values > kMaxJsonValues) {
    throw ApiError(413, fmt::format("the body holds more than {} JSON values", kMaxJsonValues));
  }
  call.memory->Add(kMemoryPerJsonValue * values);
  Json body = ParseJson(text, "the body");
  call.text_bytes = is_small ? 0 : CountText(body);
  CheckTextSize(call.text_bytes);
  CheckBody(kind, body);
  return body;
}

void ReserveForTokenizing(ApiCall& call, size_t text_bytes) {
  CheckTextSize(text_bytes);
  if (text_bytes > kSmallBodyBytes) call.memory->Add(kMemoryPerTextByte * text_bytes);
}

void RespondWithNotices(ApiCall& call, Json answer) {
  if (!call.notices.empty()) answer["notices"] = call.notices;
  call.Respond({.body = DumpJson(answer)});
}

const Json& Member(const Json& object, std::string_view name) {
  static const Json kNull;
  const auto found = object.find(name);
  return found == object.end() ? kNull : *found;
}

}  // namespace culet::server
