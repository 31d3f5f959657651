// Strings and numbers, read a byte at a time. Whatever is accepted can still be completed.
#pragma once

#include <cstdint>

#include "text/notation.h"

namespace culet {

// The characters of a string, from after its opening quote to before its closing one.
class StringScanner {
 public:
  enum class Result : uint8_t { kRefused, kPartial, kCharacter };

  bool between_characters() const { return step_ == Step::kBetween; }
  // After kCharacter.
  char32_t character() const { return code_; }

  // A JSON string has escapes, and must use them for control characters.
  Result Take(uint8_t byte, Notation notation);

 private:
  enum class Step : uint8_t {
    kBetween,
    kUtf8,
    kEscape,
    kHex,
    kPairBackslash,  // After a high surrogate.
    kPairU,
    kPairHex,
  };

  Result Start(uint8_t byte, Notation notation);
  Result TakeUtf8(uint8_t byte);
  Result TakeEscape(uint8_t byte);
  Result TakeHex(uint8_t byte);
  Result Await(Step step, uint8_t bytes);
  Result Complete(char32_t code);

  char32_t code_ = 0;  // So far.
  Step step_ = Step::kBetween;
  uint8_t left_ = 0;    // Bytes or digits.
  uint8_t length_ = 0;  // Of the UTF-8 sequence.
};

// A number ends only when some other byte comes.
class NumberScanner {
 public:
  // Before the point, and after it. The limits keep a number finite, and end a run of digits.
  static constexpr int kMaxDigits = 32;

  static bool IsNumberByte(uint8_t byte) {
    return (byte >= '0' && byte <= '9') || byte == '-' || byte == '+' || byte == '.' ||
           byte == 'e' || byte == 'E';
  }

  bool TakeOfNumber(uint8_t byte);
  bool IsNumber() const { return digits_ > 0; }

  // An integer is written in digits alone. `least` is above the lowest int64_t.
  bool TakeOfInteger(uint8_t byte, int64_t least, int64_t most);
  bool IsInteger(int64_t least, int64_t most) const;

 private:
  enum class Part : uint8_t { kWhole, kFraction, kExponentStart, kExponent };

  bool Enter(Part part);

  int64_t magnitude_ = 0;  // Of an integer. In another number, 0 only if its first digit is.
  Part part_ = Part::kWhole;
  uint8_t digits_ = 0;     // Of this part.
  bool negative_ = false;  // This part.
};

}  // namespace culet
