#include "engine/request/field_table.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/json.h"
#include "base/utf8.h"
#include "text/unicode.h"

namespace culet {
namespace {

// A whole bound is written as an integer. 2^64 stands for the largest that there is.
Json BoundJson(double bound) {
  if (bound != std::floor(bound)) return bound;
  if (bound >= 0x1p64) return std::numeric_limits<uint64_t>::max();
  return bound < 0 ? Json(static_cast<int64_t>(bound)) : Json(static_cast<uint64_t>(bound));
}

std::string QuoteValue(const Json& value) {
  constexpr size_t kLongestQuote = 60;
  const std::string text = DumpJson(value);
  return text.size() <= kLongestQuote ? text : RepairUtf8(text.substr(0, kLongestQuote)) + "...";
}

}  // namespace

void RefuseField(std::string_view field, std::string_view expected, const Json& found) {
  throw FieldError(std::string(field),
                   fmt::format("{} must be {}, not {}", field, expected, QuoteValue(found)));
}

void CheckField(const FieldSpec& field, const Json& value) {
  if (value.is_null()) return;
  const auto holds = [&](double number) {
    return number >= field.minimum && number <= field.maximum;
  };
  const auto range = [&] {
    return DumpJson(BoundJson(field.minimum)) + " to " + DumpJson(BoundJson(field.maximum));
  };
  const double number = value.is_number() ? value.get<double>() : NAN;
  switch (field.type) {
    case FieldType::kBoolean:
      if (!value.is_boolean()) RefuseField(field.name, "true or false", value);
      return;
    case FieldType::kInteger:
      if (holds(number) && number == std::floor(number)) return;
      RefuseField(field.name, "a whole number from " + range(), value);
    case FieldType::kNumber:
      if (!holds(number)) RefuseField(field.name, "a number from " + range(), value);
      return;
    case FieldType::kString:
      if (value.is_string() && holds(CountCharacters(value.get_ref<const std::string&>()))) return;
      RefuseField(field.name, "a string of " + range() + " characters", value);
    case FieldType::kUnsupported:
      if (value == ParseJson(field.schema, field.name)) return;
      throw FieldError(std::string(field.name),
                       fmt::format("{} is {}, which is not supported; remove it, or make it {}",
                                   field.name, QuoteValue(value), field.schema));
    case FieldType::kStructured:
      return;
  }
}

Json FieldSchema(const FieldSpec& field) {
  const auto or_null = [](const char* type) { return Json::array({type, "null"}); };
  Json schema = Json::object();
  schema["description"] = field.description;
  switch (field.type) {
    case FieldType::kBoolean:
      schema["type"] = or_null("boolean");
      break;
    case FieldType::kInteger:
    case FieldType::kNumber:
      schema["type"] = or_null(field.type == FieldType::kInteger ? "integer" : "number");
      schema["minimum"] = BoundJson(field.minimum);
      schema["maximum"] = BoundJson(field.maximum);
      break;
    case FieldType::kString:
      schema["type"] = or_null("string");
      schema["minLength"] = BoundJson(field.minimum);
      schema["maxLength"] = BoundJson(field.maximum);
      break;
    case FieldType::kStructured:
      schema["anyOf"] =
          ParseJson(fmt::format(R"([{},{{"type":"null"}}])", field.schema), field.name);
      break;
    case FieldType::kUnsupported:
      schema["enum"].push_back(nullptr);
      if (field.schema != "null") schema["enum"].push_back(ParseJson(field.schema, field.name));
      break;
  }
  return schema;
}

}  // namespace culet
