// One option or field. The same entry checks a value, stores it, and describes it to the command
// line's help and completions, to OpenAPI and to Python's type hints.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/json.h"
#include "base/json_field.h"

namespace culet {

inline constexpr int kMaxInt = std::numeric_limits<int>::max();

enum class FieldType : uint8_t {
  kBoolean,
  kInteger,      // From `minimum` to `maximum`; 3.0 counts as one.
  kBytes,        // Likewise, but a command line may give it a unit.
  kNumber,       // From `minimum` to `maximum`.
  kString,       // Of `minimum` to `maximum` characters.
  kChoice,       // One of `words`. In JSON, those that are digits are numbers.
  kStructured,   // As `schema` says. Its reader checks it.
  kUnsupported,  // Only the JSON value in `schema`, or an empty one, is accepted.
};

// A command takes all the options of a topic. kNone is not offered that way.
enum class Topic : uint8_t {
  kNone,
  kSampling,
  kMedia,
  kEngine,
  kDrafting,
  kServing,
  kAccess,
  kLimits
};

// In every field, null means the same as leaving it out.
struct FieldSpec {
  std::string_view name;  // As in JSON. The command line has --top-k for top_k.
  FieldType type = FieldType::kBoolean;
  std::string help;
  double minimum = 0;
  double maximum = 0;
  std::string schema;              // JSON text.
  std::vector<std::string> words;  // Of other types than kChoice, values that a shell may offer.
  bool required = false;

  // For the command line.
  std::string_view placeholder;  // "FILE". With "=" in it, each use adds a member to an object.
  char letter = 0;
  bool repeatable = false;
  Topic topic = Topic::kNone;

  FieldSpec Required(bool is_required = true) &&;
  FieldSpec Letter(char short_name) &&;
  FieldSpec Repeatable(std::string_view each) &&;
  FieldSpec Offering(std::vector<std::string> values) &&;
};

FieldSpec SwitchField(std::string_view name, std::string help);
FieldSpec CountField(std::string_view name, std::string help, double least = 0,
                     double most = kMaxInt);
FieldSpec RealField(std::string_view name, std::string help, double least, double most);
FieldSpec BytesField(std::string_view name, std::string help);
FieldSpec SecondsField(std::string_view name, std::string help);
FieldSpec TextField(std::string_view name, std::string help, double longest = 1024);
// Text that is not empty: that is most likely a shell's variable that was not set.
FieldSpec NameField(std::string_view name, std::string_view placeholder, std::string help);
FieldSpec ChoiceField(std::string_view name, std::string help, std::vector<std::string> words);
FieldSpec StructuredField(std::string_view name, std::string help, std::string schema);
FieldSpec UnsupportedField(std::string_view name, std::string neutral = "null");

// Throws FieldError: "PATH must be EXPECTED, not FOUND".
[[noreturn]] void RefuseField(std::string_view path, std::string_view expected, const Json& found);

// Throws FieldError unless the value has the field's type and is within its bounds.
void CheckField(const FieldSpec& field, const JsonField& given);

// JSON Schema 2020-12, as OpenAPI 3.1 takes it. It allows null unless the field is required.
Json FieldSchema(const FieldSpec& field);

// Null, or an empty text, list or object.
bool HoldsNothing(const Json& value);

// One of a choice's words, as JSON has it.
Json ChoiceValue(const std::string& word);

template <typename Target>
struct Field {
  FieldSpec spec;
  // Gets a value that is not null and has passed CheckField(). Without it, the caller reads it.
  void (*store)(const JsonField& value, Target& target) = nullptr;

  // Errors name the value's own path, so that a protocol may have another name for the field.
  void Read(const JsonField& value, Target& target) const {
    if (value.value().is_null()) return;
    CheckField(spec, value);
    if (store != nullptr) store(value, target);
  }
};

template <typename Target>
using FieldTable = std::vector<Field<Target>>;

template <typename Target>
const Field<Target>* FindField(const FieldTable<Target>& table, std::string_view name) {
  const auto found =
      std::ranges::find_if(table, [&](const auto& field) { return field.spec.name == name; });
  return found == table.end() ? nullptr : &*found;
}

template <typename Target>
void AddFields(FieldTable<Target>& table, Topic topic,
               std::type_identity_t<std::initializer_list<Field<Target>>> fields) {
  for (const Field<Target>& field : fields) table.emplace_back(field).spec.topic = topic;
}

// Gives a member the value as its own type: seconds as a duration, text as a path, and so on. A
// list gets one more item.
template <typename Member>
void AssignField(const Json& value, Member& member) {
  if constexpr (requires { member.has_value(); }) {
    AssignField(value, member.emplace());
  } else if constexpr (requires { member.emplace_back(); }) {
    AssignField(value, member.emplace_back());
  } else if constexpr (requires { typename Member::period; }) {
    member = std::chrono::round<Member>(std::chrono::duration<double>(value.get<double>()));
  } else if constexpr (std::is_arithmetic_v<Member>) {
    member = value.get<Member>();
  } else {
    member = value.get<std::string>();
  }
}

// A `store` for the member at the end of a path, such as <&Outer::inner, &Inner::member>.
template <auto... kPath, typename Target>
void Into(const JsonField& value, Target& target) {
  AssignField(value.value(), (target.*....*kPath));
}

}  // namespace culet
