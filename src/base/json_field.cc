#include "base/json_field.h"

#include "base/error.h"
#include "base/json.h"

namespace culet {

JsonField JsonField::operator[](std::string_view key) const {
  static const Json kMissing;
  if (!value_.is_object()) Refuse("an object");
  const auto found = value_.find(key);
  return {found == value_.end() ? kMissing : *found,
          fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key)};
}

std::vector<JsonField> JsonField::Items() const {
  if (!value_.is_null() && !value_.is_array()) Refuse("a list");
  std::vector<JsonField> items;
  items.reserve(value_.size());
  for (const Json& item : value_) {
    items.emplace_back(item, fmt::format("{}[{}]", path_, items.size()));
  }
  return items;
}

std::string JsonField::String() const {
  if (!value_.is_string()) Refuse("a string");
  return value_.get<std::string>();
}

std::string JsonField::StringOr(const char* fallback) const {
  return value_.is_null() ? fallback : String();
}

std::string JsonField::Name() const {
  if (!value_.is_string() || value_.get_ref<const std::string&>().empty()) Refuse("a name");
  return String();
}

bool JsonField::BooleanOr(bool fallback) const {
  if (value_.is_null()) return fallback;
  if (!value_.is_boolean()) Refuse("true or false");
  return value_.get<bool>();
}

std::optional<double> JsonField::Number(double low, double high) const {
  if (value_.is_null()) return std::nullopt;
  if (!value_.is_number() || value_.get<double>() < low || value_.get<double>() > high) {
    Refuse(fmt::format("a number from {} to {}", low, high));
  }
  return value_.get<double>();
}

std::string JsonField::ObjectText() const {
  if (value_.is_null()) return {};
  if (!value_.is_object()) Refuse("a JSON object");
  return DumpJson(value_);
}

void JsonField::Refuse(std::string_view expected) const {
  constexpr size_t kMaxShownBytes = 60;
  std::string found = value_.is_null() ? "nothing" : DumpJson(value_);
  if (found.size() > kMaxShownBytes) found = fmt::format("a long {}", value_.type_name());
  throw FieldError(path_,
                   fmt::format("{}: expected {}, found {}", path_.empty() ? "the request" : path_,
                               expected, found),
                   value_.is_null());
}

}  // namespace culet
