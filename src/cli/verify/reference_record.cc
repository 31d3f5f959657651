#include "cli/verify/reference_record.h"

#include <limits>

#include "base/error.h"
#include "base/json.h"
#include "cli/terminal/input.h"

namespace culet {
namespace {

constexpr std::string_view kFormat = "culet-reference";
constexpr int kVersion = 1;

void Expect(bool holds, std::string_view what, std::string_view expected, const Json& found) {
  if (!holds) Fail("{} should be {}, but is {:.40}", what, expected, DumpJson(found));
}

const Json& Field(const Json& object, const char* key) {
  if (!object.contains(key)) Fail("\"{}\" is missing", key);
  return object[key];
}

std::string Text(const Json& value, std::string_view what) {
  Expect(value.is_string(), what, "a string", value);
  return value.get<std::string>();
}

double Number(const Json& value, std::string_view what) {
  Expect(value.is_number(), what, "a number", value);
  return value.get<double>();
}

int Count(const Json& value, std::string_view what) {
  Expect(value.is_number_unsigned() && value.get<uint64_t>() <= std::numeric_limits<int>::max(),
         what, "a whole number from 0", value);
  return value.get<int>();
}

const Json::array_t& List(const Json& value, std::string_view what) {
  Expect(value.is_array() && !value.empty(), what, "a list with something in it", value);
  return value.get_ref<const Json::array_t&>();
}

std::vector<TokenLogprob> ParseRow(const Json& row) {
  std::vector<TokenLogprob> top;
  for (const Json& pair : List(row, "a row of top")) {
    Expect(pair.is_array() && pair.size() == 2, "an entry of top", "[id, logprob]", pair);
    top.push_back({Count(pair[0], "an id in top"), Number(pair[1], "a log-probability")});
  }
  return top;
}

ReferenceCase ParseCase(const Json& json) {
  ReferenceCase parsed = {.name = Text(Field(json, "name"), "a case's name")};
  for (const Json& id : List(Field(json, "ids"), "ids")) parsed.ids.push_back(Count(id, "an id"));
  for (const Json& row : List(Field(json, "top"), "top")) parsed.top.push_back(ParseRow(row));
  if (parsed.top.size() != parsed.ids.size()) {
    Fail("the case {} has {} ids, but {} rows in top", parsed.name, parsed.ids.size(),
         parsed.top.size());
  }
  if (json.contains("noise_floor") && !json["noise_floor"].is_null()) {
    const Json& floor = json["noise_floor"];
    parsed.noise_floor = {Number(Field(floor, "top1_agreement"), "top1_agreement"),
                          Number(Field(floor, "largest_difference"), "largest_difference")};
  }
  return parsed;
}

ReferenceRecord ParseRecord(const Json& json) {
  const Json& format = Field(json, "format");
  Expect(Text(format, "format") == kFormat, "format", kFormat, format);
  const Json& version = Field(json, "version");
  Expect(Count(version, "version") == kVersion, "version", std::to_string(kVersion), version);
  ReferenceRecord record = {
      .model = Text(Field(json, "model"), "model"),
      .reference = Text(Field(json, "reference"), "reference"),
      .embedding_scale = Number(Field(json, "embedding_scale"), "embedding_scale"),
      .sliding_window = Count(Field(json, "sliding_window"), "sliding_window")};
  record.is_float32 = record.reference.find("float32") != std::string::npos;
  for (const Json& entry : List(Field(json, "cases"), "cases")) {
    record.cases.push_back(ParseCase(entry));
  }
  return record;
}

}  // namespace

ReferenceRecord ReadReferenceRecord(const std::string& file) {
  const Json json = ParseJson(ReadInput(file), InputName(file));
  try {
    return ParseRecord(json);
  } catch (const Error& error) {
    Fail("{}: {}; tools/record_reference.py writes such a record", InputName(file), error.what());
  }
}

}  // namespace culet
