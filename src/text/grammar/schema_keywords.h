// Reads the keywords of JSON schemas that one value must satisfy together.
#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <nlohmann/json_fwd.hpp>
#include <string_view>
#include <vector>

#include "text/grammar/grammar.h"

namespace culet {

// A schema to satisfy, or a part of a `const` or `enum` value to equal.
struct Demand {
  const nlohmann::ordered_json* json = nullptr;
  bool is_value = false;

  auto operator<=>(const Demand&) const = default;
};

using Demands = std::vector<Demand>;

enum JsonTypeBit : uint8_t {
  kNullBit = 1,
  kBooleanBit = 2,
  kIntegerBit = 4,
  kFractionBit = 8,  // A number that is no integer.
  kStringBit = 16,
  kArrayBit = 32,
  kObjectBit = 64,
  kEveryTypeBit = 127,
};

// What some demands say of the value itself, and not of its parts.
struct ValueBounds {
  static constexpr int64_t kLargestInteger = std::numeric_limits<int64_t>::max();

  struct Range {
    int64_t least = 0;
    int64_t most = kNoLimit;

    bool Holds(int64_t value) const { return value >= least && value <= most; }
  };

  uint8_t types = kEveryTypeBit;
  Range characters;
  Range items;
  Range integers = {-kLargestInteger, kLargestInteger};
  double lowest = -std::numeric_limits<double>::infinity();  // Of any number; both inclusive.
  double highest = std::numeric_limits<double>::infinity();
  std::string_view number_keyword;  // One that set a bound on numbers, if any did.
  const nlohmann::ordered_json* constant = nullptr;

  // Whether `constant`, which is no array or object, is within the bounds.
  bool HoldsConstant() const;
};

// Skips `$ref`, `allOf`, `anyOf`, `enum` and `const`. With `lenient`, it also takes OpenAPI's
// `nullable`, and skips a keyword whose value makes no sense; else it fails for one.
ValueBounds ReadBounds(const Demands& demands, bool lenient);

// The first keyword of `schema` that restricts values in a way that no grammar here enforces.
std::string_view FindUnenforcedKeyword(const nlohmann::ordered_json& schema);

}  // namespace culet
