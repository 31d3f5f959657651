#include "cli/request_sampling.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "cli/option_values.h"

namespace culet {
namespace {

constexpr size_t kLongestQuote = 60;

// Read by ParseChatRequest(), or with no bearing on the reply.
constexpr std::string_view kOtherFields[] = {
    "messages", "tools",  "chat_template_kwargs", "add_generation_prompt",
    "model",    "stream", "stream_options",       "user",
    "metadata", "store",  "service_tier",         "prompt_cache_key"};

struct UnsupportedField {
  std::string_view name;
  std::string_view neutral;  // The JSON value that asks for nothing.
};

constexpr UnsupportedField kUnsupportedFields[] = {
    {"n", "1"},
    {"best_of", "1"},
    {"frequency_penalty", "0"},
    {"presence_penalty", "0"},
    {"repetition_penalty", "1"},
    {"repeat_penalty", "1"},
    {"logit_bias", "{}"},
    {"top_logprobs", "0"},
    {"min_tokens", "0"},
    {"stop_token_ids", "[]"},
    {"response_format", R"({"type":"text"})"},
    {"tool_choice", R"("auto")"},
    {"parallel_tool_calls", "true"},
    {"functions", "[]"},
    {"function_call", "null"},
    {"reasoning_effort", "null"},
    {"continue_final_message", "false"},
    {"modalities", R"(["text"])"},
    {"audio", "null"},
    {"prediction", "null"},
    {"grammar", "null"},
    {"json_schema", "null"},
};

std::string Quote(const Json& value) {
  return fmt::format("{:.{}}", DumpJson(value), kLongestQuote);
}

int ReadCount(const std::string& name, const Json& value) {
  constexpr int kMax = std::numeric_limits<int>::max();
  const double number = value.is_number() ? value.get<double>() : -1;
  if (number < 0 || number > kMax || number != std::floor(number)) {
    Fail("{} must be a whole number from 0 to {}, not {}", name, kMax, Quote(value));
  }
  return static_cast<int>(number);
}

float ReadReal(const std::string& name, const Json& value, RealRange range) {
  if (!value.is_number() || value.get<double>() < range.low || value.get<double>() > range.high) {
    Fail("{} must be a number from {} to {}, not {}", name, range.low, range.high, Quote(value));
  }
  return value.get<float>();
}

uint64_t ReadSeed(const Json& value) {
  return value.is_number_integer() ? value.get<uint64_t>() : ReadCount("seed", value);
}

bool ReadBool(const std::string& name, const Json& value) {
  if (!value.is_boolean()) Fail("{} must be true or false, not {}", name, Quote(value));
  return value.get<bool>();
}

std::vector<std::string> ReadStops(const Json& value) {
  std::vector<std::string> stops;
  for (const Json& stop : value.is_array() ? value : Json::array({value})) {
    if (!stop.is_string() || stop.get_ref<const std::string&>().empty()) {
      Fail("stop must be some text or a list of texts, not {}", Quote(value));
    }
    stops.push_back(stop.get<std::string>());
  }
  return stops;
}

template <typename T>
void FillUnset(std::optional<T>& target, T value) {
  if (!target) target = value;
}

// Returns false if `name` is no sampling field.
bool ReadField(const std::string& name, const Json& value, SamplingArguments& sampling) {
  if (name == "max_tokens" || name == "max_completion_tokens") {
    FillUnset(sampling.max_tokens, ReadCount(name, value));
  } else if (name == "temperature") {
    FillUnset(sampling.temperature, ReadReal(name, value, kTemperatureRange));
  } else if (name == "top_k") {  // Some servers write -1 for no limit.
    FillUnset(sampling.top_k,
              value == -1 && !value.is_number_unsigned() ? 0 : ReadCount(name, value));
  } else if (name == "top_p") {
    FillUnset(sampling.top_p, ReadReal(name, value, kProbabilityRange));
  } else if (name == "min_p") {
    FillUnset(sampling.min_p, ReadReal(name, value, kProbabilityRange));
  } else if (name == "seed") {
    FillUnset(sampling.seed, ReadSeed(value));
  } else if (name == "stop") {
    std::vector<std::string> stops = ReadStops(value);
    if (sampling.stop.empty()) sampling.stop = std::move(stops);
  } else if (name == "ignore_eos") {
    sampling.ignore_eos |= ReadBool(name, value);
  } else if (name == "logprobs") {
    sampling.logprobs |= ReadBool(name, value);
  } else {
    return false;
  }
  return true;
}

}  // namespace

void ReadRequestSampling(const Json& body, const std::string& source, SamplingArguments& sampling) {
  for (const auto& [name, value] : body.items()) {
    if (value.is_null() || ReadField(name, value, sampling)) continue;
    const auto* field = std::ranges::find(kUnsupportedFields, name, &UnsupportedField::name);
    if (field != std::end(kUnsupportedFields)) {
      if (value != ParseJson(field->neutral, name)) {
        Fail("{} is {}, which is not supported; remove it, or make it {}", name, Quote(value),
             field->neutral);
      }
    } else if (std::ranges::find(kOtherFields, name) == std::end(kOtherFields)) {
      Warn("{}: the field {} is unknown, and has no effect", source, Quote(name));
    }
  }
}

}  // namespace culet
