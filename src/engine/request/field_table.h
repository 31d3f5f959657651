// One field of a request's body. The same entry validates a value and describes it in JSON Schema.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace culet {

enum class FieldType : uint8_t {
  kBoolean,
  kInteger,      // From `minimum` to `maximum`; 3.0 counts as one.
  kNumber,       // From `minimum` to `maximum`.
  kString,       // Of `minimum` to `maximum` characters.
  kStructured,   // As `schema` says. Its reader checks it.
  kUnsupported,  // Only the JSON value in `schema`, which asks for nothing, is accepted.
};

// In every field, null means the same as leaving it out.
struct FieldSpec {
  std::string_view name;
  FieldType type = FieldType::kBoolean;
  std::string_view description;
  double minimum = 0;
  double maximum = 0;
  std::string schema;  // JSON text.
};

// The message starts with the field's name.
class FieldError : public Error {
 public:
  FieldError(std::string field, const std::string& message)
      : Error(ErrorKind::kFailure, message), field_(std::move(field)) {}

  const std::string& field() const { return field_; }

 private:
  std::string field_;
};

// Throws FieldError: "FIELD must be EXPECTED, not FOUND".
[[noreturn]] void RefuseField(std::string_view field, std::string_view expected,
                              const nlohmann::ordered_json& found);

// Throws FieldError unless `value` has the field's type and is within its bounds.
void CheckField(const FieldSpec& field, const nlohmann::ordered_json& value);

// JSON Schema 2020-12, as OpenAPI 3.1 takes it, with the description and allowing null.
nlohmann::ordered_json FieldSchema(const FieldSpec& field);

}  // namespace culet
