// JSON schemas, compiled to the forms that a value may take.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "text/notation.h"

namespace culet {

inline constexpr int kMaxValueDepth = 64;  // Of the arrays and objects that a grammar admits.
inline constexpr int kNoLimit = std::numeric_limits<int>::max();

// One way to write a constant, a key or the start of a call.
struct Spelling {
  std::string bytes;
  int property = 0;

  bool operator<(const Spelling& other) const { return bytes < other.bytes; }
};

// A value of one type, with no alternatives at its top. It names its parts by index in
// Grammar::choices.
struct ValueForm {
  enum class Kind : uint8_t {
    kConstants,        // One of `spellings`.
    kNumberConstants,  // The same, but with no mark at the end: "1" may become "12".
    kString,
    kInteger,
    kNumber,
    kArray,
    kObject,
    kCall,  // One of `spellings`, and then the value of its property.
  };

  struct Property {
    int value = 0;
    bool required = false;
  };

  Kind kind = Kind::kConstants;
  // Bounds on an integer, on the characters of a string or on the items of an array.
  int64_t least = 0;
  int64_t most = kNoLimit;
  std::vector<Spelling> spellings;   // Sorted. In an object, its keys.
  std::vector<Property> properties;  // In an array, its first items.
  int others = 0;                    // The value of any other item or property.
  std::vector<uint64_t> key_hashes;  // Sorted: of the listed keys, which others must not equal.
  int required = 0;                  // The number of such properties.
  int depth = kNoLimit;              // Of its shallowest value; kNoLimit if it has none.
};

struct ValueChoice {
  std::vector<int> forms;
  int depth = kNoLimit;  // The least of theirs.
};

struct Grammar {
  static constexpr int kNothing = 0;  // The choice that has no forms.

  Notation notation = Notation::kJson;
  std::vector<ValueForm> forms;
  std::vector<ValueChoice> choices = {ValueChoice()};
  int root = kNothing;
  // The keys that are written bare, and that only a reader who knows them gets right.
  std::vector<std::string> odd_keys;
};

// Keys are compared by a hash of their characters, so that an escape hides nothing. A reader trims
// a bare key, so spaces do not count in calls.
inline constexpr uint64_t kEmptyKeyHash = 0xCBF29CE484222325;

constexpr uint64_t ExtendKeyHash(uint64_t hash, char32_t code, Notation notation) {
  return notation == Notation::kCall && code == ' ' ? hash : (hash ^ code) * 0x100000001B3;
}

}  // namespace culet
