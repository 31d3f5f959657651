#include "cli/run/request_sampling.h"

#include <algorithm>

#include "base/json.h"
#include "base/log.h"
#include "cli/terminal/input.h"
#include "text/chat/chat.h"
#include "text/grammar/schema_compiler.h"
#include "text/unicode.h"

namespace culet {
namespace {

// With no bearing on the reply.
constexpr std::string_view kOtherFields[] = {"model",
                                             "stream",
                                             "stream_options",
                                             "user",
                                             "safety_identifier",
                                             "metadata",
                                             "store",
                                             "service_tier",
                                             "cache_salt",
                                             "prompt_cache_key",
                                             "prompt_cache_retention"};

template <typename Value, typename Target>
void TakeGiven(const std::optional<Value>& given, Target& target) {
  if (given) target = Value{*given};
}

// It is compiled here only so that a mistake in it costs no download.
void ReadSchema(const std::string& given, OutputRules& rules) {
  const bool is_inline = TrimSpace(given).starts_with('{');
  rules.answer_source = is_inline ? "--json-schema" : InputName(given);
  rules.answer_schema =
      DumpJson(ParseJson(is_inline ? given : ReadInput(given), rules.answer_source));
  rules.answer_is_strict = true;
  try {
    Grammar grammar;
    CompileSchema(rules.answer_schema, /*strict=*/true, grammar);
  } catch (const Error& error) {
    Fail("{}: {}", rules.answer_source, error.what());
  }
}

}  // namespace

void CheckOtherFields(const Json& body, const std::string& source) {
  const std::span<const FieldSpec> known = GenerationFields(BodyKind::kChat);
  for (const auto& [name, value] : body.get_ref<const Json::object_t&>()) {
    if (name == "n" || name == "best_of") {
      CheckField({.name = name, .type = FieldType::kUnsupported, .schema = "1"}, value);
    } else if (!value.is_null() && std::ranges::count(kOtherFields, name) == 0 &&
               std::ranges::count(kChatRequestFields, name) == 0 &&
               std::ranges::count(known, name, &FieldSpec::name) == 0) {
      Warn("{}: the field {:.60} is unknown, and has no effect", source, DumpJson(name));
    }
  }
}

void ApplySampling(const SamplingArguments& arguments, GenerationSettings& settings) {
  Request& request = settings.request;
  SamplingOptions& sampling = request.sampling;
  TakeGiven(arguments.max_tokens, request.max_tokens);
  TakeGiven(arguments.temperature, sampling.temperature);
  TakeGiven(arguments.top_k, sampling.top_k);
  TakeGiven(arguments.top_p, sampling.top_p);
  TakeGiven(arguments.min_p, sampling.min_p);
  TakeGiven(arguments.seed, sampling.seed);
  TakeGiven(arguments.repetition_penalty, sampling.repetition_penalty);
  TakeGiven(arguments.frequency_penalty, sampling.frequency_penalty);
  TakeGiven(arguments.presence_penalty, sampling.presence_penalty);
  TakeGiven(arguments.thinking_budget, request.thinking_budget);
  TakeGiven(arguments.top_logprobs, request.top_logprobs);
  if (!arguments.logit_bias.empty()) sampling.logit_bias.clear();
  for (const auto& [id, bias] : arguments.logit_bias) sampling.logit_bias.push_back({id, bias});
  if (!arguments.stop.empty()) request.stop = arguments.stop;
  request.ignore_eos |= arguments.ignore_eos;
  request.logprobs |= arguments.logprobs || arguments.top_logprobs;
  if (arguments.json_object) settings.rules.answer_schema = kAnyObjectSchema;
  if (arguments.json_schema) ReadSchema(*arguments.json_schema, settings.rules);
}

}  // namespace culet
