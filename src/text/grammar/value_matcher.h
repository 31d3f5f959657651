// Follows the bytes of one value through a grammar. It never enters a state that has no way out.
//
// Every alternative reads the same text, so all open and close their brackets together. The state
// is therefore one stack, with the set of forms that are still possible at each level, and a byte
// costs the same however many alternatives the levels below it hold.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/grammar/scalar_syntax.h"
#include "text/tokenizer/token_index.h"

namespace culet {

// How far the text has come in one form.
struct FormProgress {
  enum class Phase : uint8_t {
    kStart,
    kSpelling,  // Of a constant, a listed key or a call's name.
    kString,
    kNumber,
    kOtherKey,
    kOpened,  // From here on, JSON may have spaces.
    kBeforeColon,
    kBeforeValue,
    kAfterValue,
    kAfterComma,
  };

  int form = 0;
  Phase phase = Phase::kStart;
  int length = 0;  // Of the string, in characters, or of the spelling, in bytes.
  int first = 0;   // The spellings that still match.
  int end = 0;
  int value = 0;          // The choice that the next value comes from.
  int count = 0;          // Items, or required properties, so far.
  int next_property = 0;  // In JSON, properties keep their order.
  StringScanner string;
  NumberScanner number;
  uint64_t key_hash = 0;
  std::shared_ptr<const std::vector<bool>> written;  // In calls, by property. Null for none.
};

struct MatchState {
  std::vector<FormProgress> forms;
  std::shared_ptr<const MatchState> outer;  // Its forms wait for this value.
  int depth = 0;                            // Open brackets.
  int spaces = 0;                           // In a row.
  bool done = false;
};

// Tokens of the tiers below `tiers` are allowed if they have at most `characters`, and else not.
struct TextRoom {
  int tiers = 0;
  int characters = 0;
};

class ValueMatcher {
 public:
  explicit ValueMatcher(const Grammar& grammar) : grammar_(grammar) {}

  MatchState Start() const;
  // Returns whether `byte` may come next. If so, it sets `to`, which must not be `from`.
  bool Take(const MatchState& from, uint8_t byte, MatchState& to) const;
  // Whether the text is a whole value.
  bool IsComplete(const MatchState& state) const;

  TextRoom RoomIn(const FormProgress& progress, int depth) const;

 private:
  class Step;

  const Grammar& grammar_;
};

}  // namespace culet
