#include "text/grammar/scalar_syntax.h"

#include <algorithm>
#include <string_view>

namespace culet {

StringScanner::Result StringScanner::Await(Step step, uint8_t bytes) {
  step_ = step;
  left_ = bytes;
  return Result::kPartial;
}

StringScanner::Result StringScanner::Complete(char32_t code) {
  step_ = Step::kBetween;
  code_ = code;
  return Result::kCharacter;
}

StringScanner::Result StringScanner::Take(uint8_t byte, Notation notation) {
  switch (step_) {
    case Step::kBetween:
      return Start(byte, notation);
    case Step::kUtf8:
      return TakeUtf8(byte);
    case Step::kEscape:
      return TakeEscape(byte);
    case Step::kPairBackslash:
      return byte == '\\' ? Await(Step::kPairU, 0) : Result::kRefused;
    case Step::kPairU:
      return byte == 'u' ? Await(Step::kPairHex, 4) : Result::kRefused;
    case Step::kHex:
    case Step::kPairHex:
      break;
  }
  return TakeHex(byte);
}

StringScanner::Result StringScanner::Start(uint8_t byte, Notation notation) {
  if (notation == Notation::kJson) {
    if (byte == '\\') return Await(Step::kEscape, 0);
    if (byte < ' ' || byte == '"') return Result::kRefused;
  }
  if (byte < 0x80) return Complete(byte);
  if (byte < 0xC2 || byte > 0xF4) return Result::kRefused;
  length_ = byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
  code_ = byte & (0x7F >> length_);
  return Await(Step::kUtf8, length_ - 1);
}

StringScanner::Result StringScanner::TakeUtf8(uint8_t byte) {
  constexpr char32_t kLeastOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  if ((byte & 0xC0) != 0x80) return Result::kRefused;
  code_ = code_ << 6 | (byte & 0x3F);
  --left_;
  // The second byte already tells an overlong form, a surrogate and what lies beyond Unicode.
  const char32_t least = code_ << (6 * left_);
  if (least < kLeastOfLength[length_] || least > 0x10FFFF || (least >= 0xD800 && least <= 0xDFFF)) {
    return Result::kRefused;
  }
  return left_ == 0 ? Complete(code_) : Result::kPartial;
}

StringScanner::Result StringScanner::TakeEscape(uint8_t byte) {
  constexpr std::string_view kLetters = "\"\\/bfnrt";
  constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
  code_ = 0;
  if (byte == 'u') return Await(Step::kHex, 4);
  const size_t letter = kLetters.find(static_cast<char>(byte));
  return letter == std::string_view::npos ? Result::kRefused : Complete(kMeanings[letter]);
}

// In a pair, the high surrogate moves to the upper half of `code_`.
StringScanner::Result StringScanner::TakeHex(uint8_t byte) {
  const int lower = byte | 0x20;
  if (byte >= '0' && byte <= '9') {
    code_ = code_ << 4 | (byte - '0');
  } else if (lower >= 'a' && lower <= 'f') {
    code_ = code_ << 4 | (lower - 'a' + 10);
  } else {
    return Result::kRefused;
  }
  --left_;
  const bool is_second = step_ == Step::kPairHex;
  if (is_second && left_ == 3 && (code_ & 0xF) != 0xD) return Result::kRefused;
  if (left_ == 2 && ((code_ & 0xFC) == 0xDC) != is_second) return Result::kRefused;
  if (left_ > 0) return Result::kPartial;
  if (is_second) return Complete(0x10000 + ((code_ >> 16 & 0x3FF) << 10 | (code_ & 0x3FF)));
  return (code_ & 0xFC00) == 0xD800 ? Await(Step::kPairBackslash, 0) : Complete(code_);
}

bool NumberScanner::Enter(Part part) {
  part_ = part;
  digits_ = 0;
  negative_ = false;
  return true;
}

bool NumberScanner::TakeOfNumber(uint8_t byte) {
  if (byte >= '0' && byte <= '9') {
    if (part_ == Part::kExponentStart) part_ = Part::kExponent;
    if (part_ == Part::kWhole) {
      if (digits_ > 0 && magnitude_ == 0) return false;
      if (digits_ == 0) magnitude_ = byte - '0';
    }
    return ++digits_ <= (part_ != Part::kExponent ? kMaxDigits : negative_ ? 3 : 2);
  }
  if (byte == '.') return part_ == Part::kWhole && digits_ > 0 && Enter(Part::kFraction);
  if (byte == 'e' || byte == 'E') {
    return part_ <= Part::kFraction && digits_ > 0 && Enter(Part::kExponentStart);
  }
  if (part_ == Part::kExponentStart && (byte == '+' || byte == '-')) {
    part_ = Part::kExponent;
  } else if (byte != '-' || part_ != Part::kWhole || digits_ > 0 || negative_) {
    return false;
  }
  negative_ = byte == '-';
  return true;
}

bool NumberScanner::TakeOfInteger(uint8_t byte, int64_t least, int64_t most) {
  if (byte == '-' && digits_ == 0 && !negative_) {
    negative_ = true;
    return least < 0;
  }
  if (byte < '0' || byte > '9' || (digits_ > 0 && magnitude_ == 0)) return false;
  int64_t low = std::max<int64_t>(negative_ ? -most : least, negative_ ? 1 : 0);
  int64_t high = negative_ ? -least : most;
  const int digit = byte - '0';
  if (high < digit || magnitude_ > (high - digit) / 10) return false;
  magnitude_ = magnitude_ * 10 + digit;
  ++digits_;
  if (magnitude_ == 0) return low == 0;
  // Some number of further digits must lead into the range.
  for (; high >= magnitude_; low /= 10, high /= 10) {
    if (low <= magnitude_) return true;
  }
  return false;
}

bool NumberScanner::IsInteger(int64_t least, int64_t most) const {
  const int64_t value = negative_ ? -magnitude_ : magnitude_;
  return digits_ > 0 && value >= least && value <= most;
}

}  // namespace culet
