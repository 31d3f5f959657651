#include "engine/request/request_fields.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "base/json.h"
#include "engine/request/field_limits.h"
#include "engine/request/output_fields.h"
#include "text/grammar/reply_grammar.h"
#include "text/schema/python_value.h"
#include "text/unicode.h"

namespace culet {
namespace {

constexpr double kLargestCount = std::numeric_limits<int>::max();
// Of all of a request's stop texts. Each choice keeps about ten times as much to search for them.
constexpr size_t kMaxStopBytes = size_t{64} << 10;

// Gets a value that is not null and has passed CheckField().
using FieldReader = void (*)(const Json& value, GenerationSettings& settings);

// Fields are read in the order of their table.
struct GenerationField {
  FieldSpec spec;
  FieldReader read = nullptr;
};

struct ReasoningEffort {
  std::string_view name;
  std::optional<int> budget;
};

constexpr ReasoningEffort kReasoningEfforts[] = {
    {"none"}, {"minimal", 256}, {"low", 1024}, {"medium", 4096}, {"high"}, {"xhigh"}, {"max"}};

// Options of other servers, each with the value that asks for nothing.
constexpr std::pair<std::string_view, std::string_view> kUnsupportedFields[] = {
    {"allowed_token_ids", "null"},
    {"audio", "null"},
    {"bad_words", "[]"},
    {"continue_final_message", "false"},
    {"dry_multiplier", "0"},
    {"function_call", "null"},
    {"functions", "[]"},
    {"grammar", "null"},
    {"guided_choice", "null"},
    {"guided_grammar", "null"},
    {"guided_json", "null"},
    {"guided_regex", "null"},
    {"json_schema", "null"},
    {"length_penalty", "1"},
    {"min_tokens", "0"},
    {"mirostat", "0"},
    {"modalities", R"(["text"])"},
    {"prediction", "null"},
    {"prompt_logprobs", "null"},
    {"stop_token_ids", "[]"},
    {"structured_outputs", "null"},
    {"top_a", "0"},
    {"truncate_prompt_tokens", "null"},
    {"typical_p", "1"},
    {"use_beam_search", "false"},
    {"verbosity", R"("medium")"},
    {"web_search_options", "null"},
    {"xtc_probability", "0"},
};

FieldSpec CountField(std::string_view name, std::string_view description, double least = 0,
                     double most = kLargestCount) {
  return {name, FieldType::kInteger, description, least, most};
}

FieldSpec RealField(std::string_view name, std::string_view description, RealRange range) {
  return {name, FieldType::kNumber, description, range.low, range.high};
}

FieldSpec SwitchField(std::string_view name, std::string_view description) {
  return {name, FieldType::kBoolean, description};
}

FieldSpec StructuredField(std::string_view name, std::string_view description, std::string schema) {
  return {name, FieldType::kStructured, description, 0, 0, std::move(schema)};
}

template <auto kMember>
void SetCount(const Json& value, GenerationSettings& settings) {
  settings.request.*kMember = value.get<int>();
}

template <auto kMember>
void SetSwitch(const Json& value, GenerationSettings& settings) {
  settings.request.*kMember = value.get<bool>();
}

template <auto kMember>
void SetReal(const Json& value, GenerationSettings& settings) {
  settings.request.sampling.*kMember = value.get<float>();
}

void ReadTopK(const Json& value, GenerationSettings& settings) {
  settings.request.sampling.top_k = std::max(value.get<int>(), 0);
}

// A negative seed counts from 2^64.
void ReadSeed(const Json& value, GenerationSettings& settings) {
  std::optional<uint64_t>& seed = settings.request.sampling.seed;
  if (const double number = value.get<double>(); number < 0) {
    seed = static_cast<uint64_t>(value.get<int64_t>());
  } else {
    seed = number < 0x1p64 || !value.is_number_float() ? value.get<uint64_t>() : ~uint64_t{0};
  }
}

void ReadStops(const Json& value, GenerationSettings& settings) {
  size_t bytes = 0;
  const auto add = [&](const Json& stop) {
    const size_t length =
        stop.is_string() ? CountCharacters(stop.get_ref<const std::string&>()) : 0;
    if (length == 0 || length > kMaxStopCharacters || value.size() > kMaxStopStrings) {
      RefuseField("stop",
                  fmt::format("a text of 1 to {} characters, or a list of at most {} such texts",
                              kMaxStopCharacters, kMaxStopStrings),
                  value);
    }
    bytes += settings.request.stop.emplace_back(stop.get<std::string>()).size();
    if (bytes > kMaxStopBytes) {
      RefuseField("stop", fmt::format("at most {} bytes in all", kMaxStopBytes), value);
    }
  };
  if (!value.is_array()) return add(value);
  for (const Json& stop : value) add(stop);
}

void ReadLogitBias(const Json& value, GenerationSettings& settings) {
  if (!value.is_object()) RefuseField("logit_bias", "an object of token ids and numbers", value);
  for (const auto& [key, bias] : value.get_ref<const Json::object_t&>()) {
    TokenId id = -1;
    const char* end = key.data() + key.size();
    if (std::from_chars(key.data(), end, id).ptr != end || id < 0 || key[0] == '-') {
      RefuseField("logit_bias", "an object whose keys are token ids", key);
    }
    const std::string path = "logit_bias." + key;
    if (bias.is_null()) RefuseField(path, "a number", bias);
    CheckField(RealField(path, "", kBiasRange), bias);
    settings.request.sampling.logit_bias.push_back({id, bias.get<float>()});
  }
}

// Asking for alternatives is asking for log-probabilities.
void ReadTopLogprobs(const Json& value, GenerationSettings& settings) {
  settings.request.top_logprobs = value.get<int>();
  settings.request.logprobs |= settings.request.top_logprobs > 0;
}

void ReadCompletionLogprobs(const Json& value, GenerationSettings& settings) {
  settings.request.top_logprobs = value.get<int>();
  settings.request.logprobs = true;
}

void ReadReasoningEffort(const Json& value, GenerationSettings& settings) {
  const auto is_named = [&](const ReasoningEffort& effort) { return value == effort.name; };
  const auto* effort = std::ranges::find_if(kReasoningEfforts, is_named);
  if (effort == std::end(kReasoningEfforts)) {
    RefuseField("reasoning_effort", "none, minimal, low, medium, high, xhigh or max", value);
  }
  settings.request.thinking_budget = effort->budget;
}

void ReadParallelCalls(const Json& value, GenerationSettings& settings) {
  if (!value.get<bool>()) settings.request.max_tool_calls = 1;
}

std::string EffortSchema() {
  Json schema;
  for (const ReasoningEffort& effort : kReasoningEfforts) schema["enum"].push_back(effort.name);
  return DumpJson(schema);
}

std::vector<GenerationField> SamplingFields() {
  using Options = SamplingOptions;
  const std::string stop =
      fmt::format(R"({{"type":"string","minLength":1,"maxLength":{}}})", kMaxStopCharacters);
  return {
      {CountField("max_tokens", "Longest reply, reasoning included."),
       SetCount<&Request::max_tokens>},
      {CountField("max_completion_tokens", "The same as `max_tokens`, which it overrides."),
       SetCount<&Request::max_tokens>},
      {RealField("temperature", "0 is greedy. Default: the checkpoint's.", kTemperatureRange),
       SetReal<&Options::temperature>},
      {CountField("top_k", "Keep this many tokens; 0 or -1 keeps all. Default: the checkpoint's.",
                  -1),
       ReadTopK},
      {RealField("top_p",
                 "Keep the likeliest tokens that add up to this. Default: the checkpoint's.",
                 kProbabilityRange),
       SetReal<&Options::top_p>},
      {RealField("min_p", "Drop tokens less likely than this times the best.", kProbabilityRange),
       SetReal<&Options::min_p>},
      {CountField("seed", "Makes the reply repeatable. Default: random.", -0x1p63, 0x1p64),
       ReadSeed},
      {RealField("frequency_penalty", "Subtracted for each time that a token is in the reply.",
                 kPenaltyRange),
       SetReal<&Options::frequency_penalty>},
      {RealField("presence_penalty", "Subtracted once if a token is in the reply.", kPenaltyRange),
       SetReal<&Options::presence_penalty>},
      {RealField("repeat_penalty", "The same as `repetition_penalty`.", kRepetitionRange),
       SetReal<&Options::repetition_penalty>},
      {RealField("repetition_penalty", "Shrinks the logits of the prompt's and the reply's tokens.",
                 kRepetitionRange),
       SetReal<&Options::repetition_penalty>},
      {StructuredField(
           "logit_bias", "Added to the logits of these token ids.",
           fmt::format(R"({{"type":"object","propertyNames":{{"pattern":"^[0-9]+$"}},)"
                       R"("additionalProperties":{{"type":"number","minimum":{},"maximum":{}}}}})",
                       kBiasRange.low, kBiasRange.high)),
       ReadLogitBias},
      {StructuredField(
           "stop", "The answer ends before the first of these.",
           fmt::format(R"({{"anyOf":[{0},{{"type":"array","maxItems":{1},"items":{0}}}]}})", stop,
                       kMaxStopStrings)),
       ReadStops},
      {SwitchField("ignore_eos", "Run past stop tokens, with the guards against loops off."),
       SetSwitch<&Request::ignore_eos>},
      {StructuredField("response_format",
                       "Makes the answer JSON, of a given schema if there is one.",
                       kResponseFormatSchema),
       ReadResponseFormat},
      {CountField("draft_width", "Most tokens to draft for one step; 0 drafts none.", 0,
                  kMaxDraftWidth),
       SetCount<&Request::draft_width>},
  };
}

std::vector<GenerationField> ChatOnlyFields() {
  return {
      {SwitchField("logprobs", "Give each token's log-probability."),
       SetSwitch<&Request::logprobs>},
      {CountField("top_logprobs", "Give this many alternatives too.", 0, kMaxTopLogprobs),
       ReadTopLogprobs},
      {StructuredField("reasoning_effort",
                       "`none` turns thinking off, and the others on: `minimal` for at most 256 "
                       "tokens, `low` for 1,024, `medium` for 4,096, the rest with no limit.",
                       EffortSchema()),
       ReadReasoningEffort},
      {CountField("thinking_token_budget", "The same as `thinking_budget`."),
       SetCount<&Request::thinking_budget>},
      {CountField("thinking_budget", "Most tokens of reasoning. The answer follows them."),
       SetCount<&Request::thinking_budget>},
      {CountField("max_tool_calls", "The reply ends with the call that reaches this number.", 1),
       SetCount<&Request::max_tool_calls>},
      {SwitchField("parallel_tool_calls", "If false, the reply ends with its first call."),
       ReadParallelCalls},
      {StructuredField("tool_choice", "Whether tools may or must be called, and which.",
                       kToolChoiceSchema),
       ReadToolChoice},
  };
}

struct FieldTable {
  explicit FieldTable(BodyKind kind) {
    for (GenerationField& field : SamplingFields()) Add(std::move(field));
    if (kind == BodyKind::kChat) {
      for (GenerationField& field : ChatOnlyFields()) Add(std::move(field));
    } else {
      Add({CountField("logprobs", "Score each token, and list this many alternatives.", 0,
                      kMaxTopLogprobs),
           ReadCompletionLogprobs});
    }
    for (const auto& [name, neutral] : kUnsupportedFields) {
      Add({{name, FieldType::kUnsupported, "Not supported.", 0, 0, std::string(neutral)}});
    }
  }

  void Add(GenerationField field) {
    specs.push_back(std::move(field.spec));
    readers.push_back(field.read);
  }

  void Read(const Json& body, GenerationSettings& settings) const {
    for (size_t i = 0; i < specs.size(); ++i) {
      const Json& value = MemberOrNull(body, specs[i].name);
      if (value.is_null()) continue;
      CheckField(specs[i], value);
      if (readers[i] != nullptr) readers[i](value, settings);
    }
  }

  std::vector<FieldSpec> specs;
  std::vector<FieldReader> readers;
};

const FieldTable& TableOf(BodyKind kind) {
  static const FieldTable kChat(BodyKind::kChat);
  static const FieldTable kCompletion(BodyKind::kCompletion);
  return kind == BodyKind::kChat ? kChat : kCompletion;
}

}  // namespace

std::span<const FieldSpec> GenerationFields(BodyKind kind) { return TableOf(kind).specs; }

GenerationSettings ReadChatFields(const Json& body, ChatRequest& chat) {
  GenerationSettings settings;
  ReadTools(MemberOrNull(body, "tools"), chat, settings.rules);
  TableOf(BodyKind::kChat).Read(body, settings);
  const Json& effort = MemberOrNull(body, "reasoning_effort");
  if (!effort.is_null() &&
      MemberOrNull(MemberOrNull(body, "chat_template_kwargs"), "enable_thinking").is_null()) {
    chat.enable_thinking = effort != "none";
  }
  settings.rules.may_think = chat.enable_thinking;
  return settings;
}

GenerationSettings ReadCompletionFields(const Json& body) {
  GenerationSettings settings;
  TableOf(BodyKind::kCompletion).Read(body, settings);
  return settings;
}

Request CompileRequest(GenerationSettings settings, const Tokenizer& tokenizer) {
  Request& request = settings.request;
  // Leading zeros give one id any number of keys.
  if (const auto count = std::ssize(request.sampling.logit_bias); count > tokenizer.size()) {
    RefuseField("logit_bias", fmt::format("for at most {} tokens", tokenizer.size()), count);
  }
  for (const TokenBias& bias : request.sampling.logit_bias) {
    if (bias.id < tokenizer.size()) continue;
    RefuseField("logit_bias", fmt::format("for token ids from 0 to {}", tokenizer.size() - 1),
                bias.id);
  }
  try {
    if (!settings.rules.empty()) {
      request.grammar = std::make_shared<const ReplyGrammar>(settings.rules, tokenizer);
    }
  } catch (const SchemaError& error) {
    throw FieldError(error.source(), error.what());
  }
  return std::move(request);
}

}  // namespace culet
