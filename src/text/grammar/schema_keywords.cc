#include "text/grammar/schema_keywords.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "text/schema/python_value.h"
#include "text/unicode.h"

namespace culet {
namespace {

// With those that are enforced, these are all the assertions of drafts 4 to 2020-12. Any other
// keyword is an annotation.
constexpr std::string_view kUnenforcedKeywords[] = {"$dynamicRef",
                                                    "$recursiveRef",
                                                    "contains",
                                                    "dependencies",
                                                    "dependentRequired",
                                                    "dependentSchemas",
                                                    "format",
                                                    "if",
                                                    "maxProperties",
                                                    "minProperties",
                                                    "multipleOf",
                                                    "not",
                                                    "oneOf",
                                                    "pattern",
                                                    "patternProperties",
                                                    "propertyNames",
                                                    "unevaluatedItems",
                                                    "unevaluatedProperties",
                                                    "uniqueItems"};

constexpr std::pair<std::string_view, uint8_t> kTypeBits[] = {
    {"null", kNullBit},       {"boolean", kBooleanBit},
    {"integer", kIntegerBit}, {"number", kIntegerBit | kFractionBit},
    {"string", kStringBit},   {"array", kArrayBit},
    {"object", kObjectBit}};

bool IsWholeNumber(const Json& value) {
  return value.is_number() && value.get<double>() == std::floor(value.get<double>());
}

uint8_t TypeBitOf(const Json& value) {
  if (value.is_number()) return IsWholeNumber(value) ? kIntegerBit : kFractionBit;
  return std::ranges::find(kTypeBits, value.type_name(),
                           &std::pair<std::string_view, uint8_t>::first)
      ->second;
}

class BoundsReader {
 public:
  explicit BoundsReader(bool lenient) : lenient_(lenient) {}

  const ValueBounds& bounds() const { return bounds_; }

  void ReadValue(const Json& value) {
    bounds_.types &= TypeBitOf(value);
    // Arrays and objects are compared part by part, as each part is compiled.
    if (value.is_array()) {
      bounds_.items.least = std::max<int64_t>(bounds_.items.least, value.size());
      bounds_.items.most = std::min<int64_t>(bounds_.items.most, value.size());
    } else if (!value.is_object()) {
      if (bounds_.constant != nullptr && *bounds_.constant != value) bounds_.types = 0;
      bounds_.constant = &value;
    }
  }

  void ReadSchema(const Json& schema) {
    if (!schema.is_object()) return;
    for (const auto& [keyword, value] : schema.get_ref<const Json::object_t&>()) {
      if (keyword == "type") {
        const bool nullable = lenient_ && MemberOrNull(schema, "nullable") == true;
        bounds_.types &= Types(value) | (nullable ? kNullBit : 0);
      } else if (keyword == "minLength" || keyword == "maxLength") {
        ReadCount(keyword, value, bounds_.characters);
      } else if (keyword == "minItems" || keyword == "maxItems") {
        ReadCount(keyword, value, bounds_.items);
      } else if (keyword == "minimum") {  // Draft 4 has a switch beside it.
        ReadLimit(keyword, value, 1, MemberOrNull(schema, "exclusiveMinimum") == true);
      } else if (keyword == "maximum") {
        ReadLimit(keyword, value, -1, MemberOrNull(schema, "exclusiveMaximum") == true);
      } else if (keyword == "exclusiveMinimum" && !value.is_boolean()) {
        ReadLimit(keyword, value, 1, true);
      } else if (keyword == "exclusiveMaximum" && !value.is_boolean()) {
        ReadLimit(keyword, value, -1, true);
      }
    }
  }

 private:
  void Complain(std::string_view keyword, std::string_view expected, const Json& found) const {
    if (!lenient_) Fail("\"{}\" must be {}, not {:.60}", keyword, expected, DumpJson(found));
  }

  uint8_t Types(const Json& type) const {
    if (type.is_array()) {
      uint8_t types = 0;
      for (const Json& item : type) types |= Types(item);
      return types;
    }
    const std::string name = type.is_string() ? ToLower(type.get_ref<const std::string&>()) : "";
    for (const auto& [known, bits] : kTypeBits) {
      if (name == known) return bits;
    }
    Complain("type", "null, boolean, integer, number, string, array or object", type);
    return kEveryTypeBit;
  }

  void ReadCount(std::string_view keyword, const Json& value, ValueBounds::Range& range) const {
    if (!IsWholeNumber(value) || value.get<double>() < 0) {
      return Complain(keyword, "a whole number, 0 or more", value);
    }
    const auto count = static_cast<int64_t>(std::min<double>(value.get<double>(), kNoLimit));
    if (keyword.starts_with("min")) {
      range.least = std::max(range.least, count);
    } else {
      range.most = std::min(range.most, count);
    }
  }

  // `inward` is 1 for a lower limit and -1 for an upper one, which is read as the lower limit of
  // the negated numbers.
  void ReadLimit(std::string_view keyword, const Json& value, int inward, bool exclusive) {
    if (!value.is_number()) return Complain(keyword, "a number", value);
    bounds_.number_keyword = keyword;
    const double limit = inward * value.get<double>();
    const double nearest = exclusive ? std::nextafter(limit, HUGE_VAL) : limit;
    if (inward > 0) {
      bounds_.lowest = std::max(bounds_.lowest, nearest);
    } else {
      bounds_.highest = std::min(bounds_.highest, -nearest);
    }

    using Wide = __int128;
    constexpr Wide kLargest = ValueBounds::kLargestInteger;
    Wide whole = 0;
    if (value.is_number_float()) {
      const double near = std::clamp(limit, -0x1p64, 0x1p64);
      whole = static_cast<Wide>(exclusive ? std::floor(near) : std::ceil(near));
    } else {
      whole = inward * (value.is_number_unsigned() ? Wide{value.get<uint64_t>()}
                                                   : Wide{value.get<int64_t>()});
    }
    if (exclusive) ++whole;
    ValueBounds::Range& range = bounds_.integers;
    if (whole > kLargest) {
      range = {1, 0};
    } else if (whole > -kLargest && inward > 0) {
      range.least = std::max(range.least, static_cast<int64_t>(whole));
    } else if (whole > -kLargest) {
      range.most = std::min(range.most, static_cast<int64_t>(-whole));
    }
  }

  bool lenient_;
  ValueBounds bounds_;
};

}  // namespace

bool ValueBounds::HoldsConstant() const {
  if (types == 0) return false;
  if (constant->is_string()) {
    return characters.Holds(CountCharacters(constant->get_ref<const std::string&>()));
  }
  if (!constant->is_number()) return true;
  const double number = constant->get<double>();
  const bool is_exact = constant->is_number_integer() && std::abs(number) < 0x1p63;
  return is_exact ? integers.Holds(constant->get<int64_t>())
                  : number >= lowest && number <= highest;
}

ValueBounds ReadBounds(const Demands& demands, bool lenient) {
  BoundsReader reader(lenient);
  for (const Demand& demand : demands) {
    demand.is_value ? reader.ReadValue(*demand.json) : reader.ReadSchema(*demand.json);
  }
  return reader.bounds();
}

std::string_view FindUnenforcedKeyword(const Json& schema) {
  for (const auto& [keyword, value] : schema.get_ref<const Json::object_t&>()) {
    if (keyword == "uniqueItems" && value == false) continue;
    if (std::ranges::count(kUnenforcedKeywords, keyword) > 0) return keyword;
  }
  return {};
}

}  // namespace culet
