#include "text/tokenizer/json_cursor.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/utf8.h"

namespace culet {

void JsonCursor::AppendString(std::string& out) {
  Expect('"');
  while (true) {
    const size_t start = at_;
    while (at_ < text_.size() && text_[at_] != '"' && text_[at_] != '\\') ++at_;
    out.append(text_, start, at_ - start);
    if (at_ == text_.size()) RefuseUnexpected("'\"'");
    if (text_[at_++] == '"') return;
    AppendEscape(out);
  }
}

void JsonCursor::AppendEscape(std::string& out) {
  constexpr std::string_view kLetters = "\"\\/bfnrt";
  constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
  if (!TakeWord("u")) {
    const size_t index = at_ < text_.size() ? kLetters.find(text_[at_]) : std::string_view::npos;
    if (index == std::string_view::npos) RefuseUnexpected("an escape");
    out += kMeanings[index];
    ++at_;
    return;
  }
  char32_t code = ReadHexUnit();
  if (code >= 0xD800 && code <= 0xDFFF) {
    const char32_t low = code < 0xDC00 && TakeWord("\\u") ? ReadHexUnit() : 0;
    if (low < 0xDC00 || low > 0xDFFF) RefuseUnexpected("a whole surrogate pair");
    code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
  }
  AppendUtf8(code, out);
}

char32_t JsonCursor::ReadHexUnit() {
  const std::string_view digits = text_.substr(at_, 4);
  uint32_t unit = 0;
  const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), unit, 16).ptr;
  if (end - digits.data() != 4) RefuseUnexpected("four hexadecimal digits");
  at_ += 4;
  return unit;
}

std::string JsonCursor::ReadString() {
  std::string string;
  AppendString(string);
  return string;
}

int64_t JsonCursor::ReadInteger() {
  Peek();
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text_.data() + at_, text_.data() + text_.size(), value);
  if (error != std::errc()) RefuseUnexpected("an integer");
  at_ = end - text_.data();
  return value;
}

bool JsonCursor::ReadBoolean() {
  Peek();
  if (TakeWord("true")) return true;
  if (!TakeWord("false")) RefuseUnexpected("true or false");
  return false;
}

void JsonCursor::SkipValue() {
  const char first = Peek();
  if (first == '{') {
    ReadObject([this](std::string_view) { SkipValue(); });
  } else if (first == '[') {
    ReadArray([this] { SkipValue(); });
  } else if (first == '"') {
    ReadString();
  } else if (first == '-' || (first >= '0' && first <= '9')) {
    at_ = std::min(text_.find_first_not_of("+-.0123456789Ee", at_), text_.size());
  } else if (!TakeWord("null") && !TakeWord("true") && !TakeWord("false")) {
    RefuseUnexpected("a value");
  }
}

void JsonCursor::ExpectEnd() {
  Peek();
  if (at_ != text_.size()) RefuseUnexpected("the end of the file");
}

bool JsonCursor::TakeWord(std::string_view word) {
  if (!text_.substr(at_).starts_with(word)) return false;
  at_ += word.size();
  return true;
}

void JsonCursor::Refuse(std::string_view problem) const {
  Fail("{}, line {}: {}", source_, std::ranges::count(text_.substr(0, at_), '\n') + 1,
       RepairUtf8(problem));
}

void JsonCursor::RefuseUnexpected(std::string_view expected) const {
  if (at_ == text_.size()) {
    Refuse(fmt::format("expected {}, but the file is cut short; download it again", expected));
  }
  const std::string_view found = text_.substr(at_, 24);
  Refuse(fmt::format("expected {}, found '{}'", expected, found.substr(0, found.find('\n'))));
}

void JsonCursor::RefuseDepth() const {
  Refuse(fmt::format("expected JSON nested at most {} deep, found more", kMaxDepth));
}

}  // namespace culet
