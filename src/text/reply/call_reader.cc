#include "text/reply/call_reader.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <span>
#include <utility>

#include "base/format.h"
#include "base/utf8.h"
#include "text/notation.h"
#include "text/unicode.h"

namespace culet {
namespace {

constexpr size_t kMaxArgumentDepth =
    100;                               // Leaves room under kMaxJsonDepth for a body around them.
constexpr size_t kLongestEscape = 12;  // A surrogate pair.
constexpr std::string_view kSpaces = " \t\r\n";
constexpr size_t kNotFound = std::string_view::npos;

bool IsQuote(char c) { return c == kQuoteByte || c == '"' || c == '\''; }

bool TakeAnyOf(std::string_view& text, std::string_view characters) {
  if (text.empty() || characters.find(text[0]) == kNotFound) return false;
  text.remove_prefix(1);
  return true;
}

bool TakeDigits(std::string_view& text) {
  const size_t count = std::min(text.find_first_not_of("0123456789"), text.size());
  text.remove_prefix(count);
  return count > 0;
}

// One that overflows a double is not, since JSON parsers refuse it.
bool IsJsonNumber(std::string_view text) {
  if (std::isinf(std::strtod(std::string(text).c_str(), nullptr))) return false;
  TakeAnyOf(text, "-");
  if (!TakeAnyOf(text, "0") && !TakeDigits(text)) return false;
  if (TakeAnyOf(text, ".") && !TakeDigits(text)) return false;
  if (TakeAnyOf(text, "eE")) {
    TakeAnyOf(text, "+-");
    if (!TakeDigits(text)) return false;
  }
  return text.empty();
}

// Takes a UTF-16 unit written as backslash, u and four digits.
std::optional<char32_t> TakeUnit(std::string_view& text) {
  if (text.size() < 6 || !text.starts_with("\\u")) return std::nullopt;
  uint32_t unit = 0;
  if (std::from_chars(text.data() + 2, text.data() + 6, unit, 16).ptr != text.data() + 6) {
    return std::nullopt;
  }
  text.remove_prefix(6);
  return unit;
}

// `text` starts with a backslash, which stays as it is unless an escape follows.
void TakeEscape(std::string_view& text, std::string& string) {
  constexpr std::string_view kLetters = "\"'\\/bfnrt";
  constexpr std::string_view kMeanings = "\"'\\/\b\f\n\r\t";
  if (std::optional<char32_t> code = TakeUnit(text)) {
    if (*code >= 0xD800 && *code <= 0xDFFF) {
      const char32_t low = *code < 0xDC00 ? TakeUnit(text).value_or(0) : 0;
      code = low >= 0xDC00 && low <= 0xDFFF ? 0x10000 + ((*code & 0x3FF) << 10 | (low & 0x3FF))
                                            : kReplacementCharacter;
    }
    AppendUtf8(*code, string);
    return;
  }
  const size_t letter = text.size() > 1 ? kLetters.find(text[1]) : kNotFound;
  string += letter == kNotFound ? '\\' : kMeanings[letter];
  text.remove_prefix(letter == kNotFound ? 1 : 2);
}

// `written` is all that precedes the arguments.
std::optional<std::string_view> ToolName(std::string_view written,
                                         std::span<const std::string> declared) {
  written = TrimSpace(written);
  if (written.starts_with("call:") || written.starts_with("call ")) written.remove_prefix(4);
  TakeAnyOf(written, ":");
  written = TrimSpace(written);
  if (std::ranges::count(declared, written) > 0) return written;
  // Prose before a bracket is no name.
  if (written.empty() || written.find_first_of(" \t\r\n\"'<>,}\xFF") != kNotFound)
    return std::nullopt;
  std::string_view longest;
  for (const std::string& name : declared) {
    if (name.size() > longest.size() && written.ends_with(':' + name)) longest = name;
  }
  return longest.empty() ? written : longest;
}

struct KnownWord {
  const std::string* word = nullptr;
  bool may_come = false;  // `text` is the start of a longer one.
};

// The longest of `words` that `text` starts with, and that `end` follows.
KnownWord FindKnownWord(std::string_view text, std::span<const std::string> words, char end) {
  KnownWord known;
  for (const std::string& word : words) {
    if (word.size() >= text.size()) {
      known.may_come |= word.starts_with(text);
    } else if (text.starts_with(word) && text[word.size()] == end &&
               (known.word == nullptr || word.size() > known.word->size())) {
      known.word = &word;
    }
  }
  return known;
}

}  // namespace

void CallReader::Push(std::string_view text) {
  text_.erase(0, std::exchange(read_, 0)).append(text);
  while (status_ == Status::kReading && Advance()) {
  }
}

void CallReader::Finish() {
  finished_ = true;
  Push({});
  if (status_ == Status::kReading) GiveUp();
}

std::string CallReader::TakeJson() { return std::exchange(json_, {}); }

bool CallReader::Go(size_t bytes, Step step) {
  read_ += bytes;
  step_ = step;
  return true;
}

bool CallReader::GiveUp() {
  status_ = Status::kUnreadable;
  return false;
}

bool CallReader::Advance() {
  if (step_ == Step::kKeyString || step_ == Step::kValueString) return ReadString();
  read_ = std::min(text_.find_first_not_of(kSpaces, read_), text_.size());
  if (read_ == text_.size()) return false;
  const char first = text_[read_];
  switch (step_) {
    case Step::kName:
      return ReadName();
    case Step::kAfterParenthesis:
      in_parentheses_ = first == '{';
      return Open(in_parentheses_ ? '}' : ')');
    case Step::kItem:
      return ReadItem(first);
    case Step::kSeparator:
      if (first != ':' && first != '=') return GiveUp();
      json_ += ':';
      return Go(1, Step::kValue);
    case Step::kValue:
      return ReadValue(first);
    case Step::kAfterValue:
      if (first == closers_.back()) return Close();
      needs_comma_ = true;
      return first == ',' ? Go(1, Step::kItem) : GiveUp();
    default:
      if (first != ')') return GiveUp();
      status_ = Status::kComplete;
      return Go(1, step_);
  }
}

bool CallReader::ReadName() {
  constexpr std::string_view kPrefix = "call:";
  const std::string_view text = rest();
  size_t open = text.find_first_of("{(");
  // A declared name may hold anything, brackets included.
  const KnownWord known = text.starts_with(kPrefix)
                              ? FindKnownWord(text.substr(kPrefix.size()), hints_->names, '{')
                              : KnownWord();
  if (open == kNotFound || (known.may_come && !finished_)) return false;
  std::optional<std::string_view> name;
  if (known.word != nullptr) {
    name = *known.word;
    open = kPrefix.size() + name->size();
  } else {
    name = ToolName(text.substr(0, open), hints_->names);
  }
  if (!name) return GiveUp();
  name_ = *name;
  read_ += open;
  return text[open] == '{' ? Open('}') : Go(1, Step::kAfterParenthesis);
}

// A round bracket has been passed already, and any other is next.
bool CallReader::Open(char closer) {
  if (closers_.size() == kMaxArgumentDepth) return GiveUp();
  closers_ += closer;
  json_ += closer == ']' ? '[' : '{';
  return Go(closer == ')' ? 0 : 1, Step::kItem);
}

bool CallReader::Close() {
  json_ += closers_.back() == ']' ? ']' : '}';
  closers_.pop_back();
  needs_comma_ = false;
  if (!closers_.empty()) return Go(1, Step::kAfterValue);
  if (!in_parentheses_) status_ = Status::kComplete;
  return Go(1, Step::kLastParenthesis);
}

bool CallReader::ReadItem(char first) {
  if (first == closers_.back()) return Close();
  if (std::exchange(needs_comma_, false)) json_ += ',';
  if (closers_.back() == ']') return Go(0, Step::kValue);
  if (!IsQuote(first)) return ReadBareKey();
  quote_ = first;
  json_ += '"';
  return Go(1, Step::kKeyString);
}

bool CallReader::ReadBareKey() {
  const std::string_view text = rest();
  const KnownWord known = FindKnownWord(text, hints_->odd_keys, ':');
  if (known.may_come && !finished_) return false;
  std::string_view key;
  size_t length = 0;
  if (known.word != nullptr) {
    key = *known.word;
    length = key.size();
  } else {
    const size_t end = text.find_first_of(",{}\xFF");
    if (end == kNotFound && !finished_) return false;
    const std::string_view run = text.substr(0, end);
    // The first separator ends the key, unless a quote token shows where the value starts.
    const bool quoted = end != kNotFound && text[end] == kQuoteByte;
    const bool ends_key = quoted && (run.ends_with(':') || run.ends_with('='));
    length = ends_key ? run.size() - 1 : run.find_first_of(":=");
    if (length == kNotFound) return GiveUp();
    key = run.substr(0, length);
    key = key.substr(0, key.find_last_not_of(kSpaces) + 1);
  }
  json_ += '"';
  WriteCharacters(key);
  json_ += '"';
  return Go(length, Step::kSeparator);
}

bool CallReader::ReadValue(char first) {
  if (first == '{' || first == '[') return Open(first == '{' ? '}' : ']');
  if (!IsQuote(first)) return ReadBareValue();
  quote_ = first;
  json_ += '"';
  return Go(1, Step::kValueString);
}

bool CallReader::ReadBareValue() {
  constexpr std::pair<std::string_view, std::string_view> kWords[] = {
      {"true", "true"}, {"false", "false"}, {"null", "null"},
      {"True", "true"}, {"False", "false"}, {"None", "null"}};
  const std::string_view text = rest();
  size_t length = 0;
  for (int open = 0; length < text.size(); ++length) {
    const char c = text[length];
    if (c == kQuoteByte) return GiveUp();
    if (c == '(' || c == '[' || c == '{') ++open;
    if (c == ')' || c == ']' || c == '}') --open;
    if (open < 0 || (open == 0 && c == ',')) break;
  }
  if (length == text.size()) return false;
  const std::string_view value = TrimSpace(text.substr(0, length));
  if (value.empty()) return GiveUp();
  const auto* word = std::find_if(std::begin(kWords), std::end(kWords),
                                  [&](const auto& entry) { return entry.first == value; });
  if (word != std::end(kWords)) {
    json_ += word->second;
  } else if (IsJsonNumber(value)) {
    json_ += value;
  } else {
    json_ += '"';
    WriteCharacters(value);
    json_ += '"';
  }
  return Go(length, Step::kAfterValue);
}

// Between quote tokens nothing is escaped.
bool CallReader::ReadString() {
  std::string_view text = rest();
  std::string string;
  while (!text.empty() && text[0] != quote_ && text[0] != kQuoteByte) {
    if (text[0] != '\\' || quote_ == kQuoteByte) {
      string += text[0];
      text.remove_prefix(1);
    } else if (text.size() >= kLongestEscape || finished_) {
      TakeEscape(text, string);
    } else {
      break;
    }
  }
  WriteCharacters(string);
  read_ = text_.size() - text.size();
  if (text.empty() || text[0] == '\\') return false;
  if (text[0] != quote_) return GiveUp();
  json_ += '"';
  return Go(1, step_ == Step::kKeyString ? Step::kSeparator : Step::kAfterValue);
}

void CallReader::WriteCharacters(std::string_view text) {
  constexpr std::string_view kEscaped = "\"\\\n\r\t";
  constexpr std::string_view kLetters = "\"\\nrt";
  for (const char c : text) {
    if (const size_t index = kEscaped.find(c); index != kNotFound) {
      json_ += {'\\', kLetters[index]};
    } else if (static_cast<uint8_t>(c) < ' ') {
      json_ += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      json_ += c;
    }
  }
}

}  // namespace culet
