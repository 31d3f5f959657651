#include "cli/request_sampling.h"

#include <algorithm>

#include "base/json.h"
#include "base/log.h"

namespace culet {
namespace {

// Read by ParseChatRequest(), or with no bearing on the reply.
constexpr std::string_view kOtherFields[] = {"messages",
                                             "tools",
                                             "chat_template_kwargs",
                                             "add_generation_prompt",
                                             "image_tokens",
                                             "fps",
                                             "max_frames",
                                             "video_audio",
                                             "model",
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
  if (given) target = *given;
}

}  // namespace

void CheckOtherFields(const Json& body, const std::string& source) {
  const std::span<const FieldSpec> known = GenerationFields(BodyKind::kChat);
  for (const auto& [name, value] : body.get_ref<const Json::object_t&>()) {
    if (name == "n" || name == "best_of") {
      CheckField({.name = name, .type = FieldType::kUnsupported, .schema = "1"}, value);
    } else if (!value.is_null() && std::ranges::count(kOtherFields, name) == 0 &&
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
  if (!arguments.stop.empty()) request.stop = arguments.stop;
  request.ignore_eos |= arguments.ignore_eos;
  request.logprobs |= arguments.logprobs;
}

}  // namespace culet
