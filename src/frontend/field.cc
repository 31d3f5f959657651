#include "frontend/field.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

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

std::string ListOfChoices(std::span<const std::string> words) {
  return words.size() == 2 ? words[0] + " or " + words[1]
                           : fmt::format("one of {}", fmt::join(words, ", "));
}

}  // namespace

FieldSpec FieldSpec::Required(bool is_required) && {
  required = is_required;
  return std::move(*this);
}

FieldSpec FieldSpec::Letter(char short_name) && {
  letter = short_name;
  return std::move(*this);
}

FieldSpec FieldSpec::Repeatable(std::string_view each) && {
  placeholder = each;
  repeatable = true;
  return std::move(*this);
}

FieldSpec FieldSpec::Offering(std::vector<std::string> values) && {
  words = std::move(values);
  return std::move(*this);
}

FieldSpec SwitchField(std::string_view name, std::string help) {
  return {.name = name, .type = FieldType::kBoolean, .help = std::move(help)};
}

FieldSpec CountField(std::string_view name, std::string help, double least, double most) {
  return {name, FieldType::kInteger, std::move(help), least, most, {}, {}, false, "N"};
}

FieldSpec RealField(std::string_view name, std::string help, double least, double most) {
  return {name, FieldType::kNumber, std::move(help), least, most, {}, {}, false, "X"};
}

FieldSpec BytesField(std::string_view name, std::string help) {
  return {name, FieldType::kBytes, std::move(help), 1, 0x1p60, {}, {}, false, "SIZE"};
}

FieldSpec SecondsField(std::string_view name, std::string help) {
  return {name, FieldType::kNumber, std::move(help), 0.01, 1e7, {}, {}, false, "SECONDS"};
}

FieldSpec TextField(std::string_view name, std::string help, double longest) {
  return {name, FieldType::kString, std::move(help), 0, longest, {}, {}, false, "TEXT"};
}

FieldSpec NameField(std::string_view name, std::string_view placeholder, std::string help) {
  return {name, FieldType::kString, std::move(help), 1, 4096, {}, {}, false, placeholder};
}

FieldSpec ChoiceField(std::string_view name, std::string help, std::vector<std::string> words) {
  const char* placeholder = ChoiceValue(words.front()).is_number() ? "N" : "NAME";
  return {name, FieldType::kChoice, std::move(help), 0,          0,
          {},   std::move(words),   false,           placeholder};
}

FieldSpec StructuredField(std::string_view name, std::string help, std::string schema) {
  return {name, FieldType::kStructured, std::move(help), 0, 0, std::move(schema)};
}

FieldSpec UnsupportedField(std::string_view name, std::string neutral) {
  return {name, FieldType::kUnsupported, "Not supported", 0, 0, std::move(neutral)};
}

Json ChoiceValue(const std::string& word) {
  return word[0] >= '0' && word[0] <= '9' ? Json(std::stoi(word)) : Json(word);
}

bool HoldsNothing(const Json& value) {
  return value.empty() || (value.is_string() && value.get_ref<const std::string&>().empty());
}

void RefuseField(std::string_view path, std::string_view expected, const Json& found) {
  throw FieldError(std::string(path),
                   fmt::format("{} must be {}, not {}", path, expected, QuoteValue(found)));
}

void CheckField(const FieldSpec& field, const JsonField& given) {
  const Json& value = given.value();
  const std::string& path = given.path();
  const auto holds = [&](double number) {
    return number >= field.minimum && number <= field.maximum;
  };
  const auto range = [&] {
    return DumpJson(BoundJson(field.minimum)) + " to " + DumpJson(BoundJson(field.maximum));
  };
  const double number = value.is_number() ? value.get<double>() : NAN;
  switch (field.type) {
    case FieldType::kBoolean:
      if (!value.is_boolean()) RefuseField(path, "true or false", value);
      return;
    case FieldType::kInteger:
    case FieldType::kBytes:
      if (holds(number) && number == std::floor(number)) return;
      RefuseField(path, "a whole number from " + range(), value);
    case FieldType::kNumber:
      if (!holds(number)) RefuseField(path, "a number from " + range(), value);
      return;
    case FieldType::kString:
      if (value.is_string() && holds(CountCharacters(value.get_ref<const std::string&>()))) return;
      RefuseField(path, "a string of " + range() + " characters", value);
    case FieldType::kChoice:
      if (std::ranges::count(field.words, value, ChoiceValue) > 0) return;
      RefuseField(path, ListOfChoices(field.words), value);
    case FieldType::kUnsupported:
      if (value == ParseJson(field.schema, path) || HoldsNothing(value)) return;
      throw FieldError(
          path, fmt::format("{} is {}, which is not supported; remove it, or make it {}", path,
                            QuoteValue(value), field.schema));
    case FieldType::kStructured:
      return;
  }
}

Json FieldSchema(const FieldSpec& field) {
  Json schema = {{"description", field.help + "."}};
  const auto set_type = [&](const char* type) {
    schema["type"] = field.required ? Json(type) : Json::array({type, "null"});
  };
  switch (field.type) {
    case FieldType::kBoolean:
      set_type("boolean");
      break;
    case FieldType::kInteger:
    case FieldType::kBytes:
    case FieldType::kNumber:
      set_type(field.type == FieldType::kNumber ? "number" : "integer");
      schema["minimum"] = BoundJson(field.minimum);
      schema["maximum"] = BoundJson(field.maximum);
      break;
    case FieldType::kString:
      set_type("string");
      schema["minLength"] = BoundJson(field.minimum);
      schema["maxLength"] = BoundJson(field.maximum);
      break;
    case FieldType::kStructured:
      schema["anyOf"].push_back(ParseJson(field.schema, field.name));
      if (!field.required) schema["anyOf"].push_back({{"type", "null"}});
      break;
    case FieldType::kChoice:
    case FieldType::kUnsupported:
      schema["enum"].push_back(nullptr);
      for (const std::string& word : field.words) schema["enum"].push_back(ChoiceValue(word));
      if (!field.schema.empty() && field.schema != "null") {
        schema["enum"].push_back(ParseJson(field.schema, field.name));
      }
      break;
  }
  return schema;
}

}  // namespace culet
