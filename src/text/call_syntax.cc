#include "text/call_syntax.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/utf8.h"
#include "text/unicode.h"

namespace culet {
namespace {

constexpr int kMaxArgumentDepth = 100;  // Leaves room under kMaxJsonDepth for a body around them.
constexpr std::string_view kSpaces = " \t\r\n";
constexpr size_t kNotFound = std::string_view::npos;

bool IsQuote(char c) { return c == kQuoteByte || c == '"' || c == '\''; }

void SkipSpaces(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
}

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

bool IsJsonNumber(std::string_view text) {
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

// Translates arguments to JSON text. Numbers keep their digits.
class ArgumentReader {
 public:
  explicit ArgumentReader(std::string_view text) : rest_(text) {}

  std::string_view rest() const { return rest_; }
  std::string TakeJson() { return std::move(json_); }

  bool ReadArguments() {
    if (Take("{")) return ReadMembers("}", 1);
    if (!Take("(")) return false;
    return Take("{") ? ReadMembers("}", 1) && Take(")") : ReadMembers(")", 1);
  }

 private:
  bool Take(std::string_view characters) {
    SkipSpaces(rest_);
    return TakeAnyOf(rest_, characters);
  }

  // Reads items up to `close`, allowing a comma after the last.
  template <typename ReadItem>
  bool ReadList(std::string_view close, const ReadItem& read_item) {
    for (bool first = true; !Take(close); first = false) {
      if (!first) json_ += ',';
      if (!read_item()) return false;
      if (!Take(",")) return Take(close);
    }
    return true;
  }

  bool ReadMembers(std::string_view close, int depth) {
    json_ += '{';
    if (!ReadList(close, [&] { return ReadKey() && ReadValue(depth); })) return false;
    json_ += '}';
    return true;
  }

  bool ReadKey() {
    if (rest_.empty()) return false;
    if (!(IsQuote(rest_[0]) ? ReadString() : ReadBareKey())) return false;
    json_ += ':';
    return Take(":=");
  }

  bool ReadBareKey() {
    const size_t end = rest_.find_first_of(",{}\xFF");
    const std::string_view run = rest_.substr(0, end);
    // The first separator ends the key, unless a quote token shows where the value starts.
    const bool quoted = end != kNotFound && rest_[end] == kQuoteByte;
    const bool ends_key = quoted && (run.ends_with(':') || run.ends_with('='));
    const size_t length = ends_key ? run.size() - 1 : run.find_first_of(":=");
    if (length == kNotFound) return false;
    WriteString(TrimSpace(run.substr(0, length)));
    rest_.remove_prefix(length);
    return true;
  }

  bool ReadValue(int depth) {
    if (depth > kMaxArgumentDepth) return false;
    if (Take("{")) return ReadMembers("}", depth + 1);
    if (Take("[")) {
      json_ += '[';
      if (!ReadList("]", [&] { return ReadValue(depth + 1); })) return false;
      json_ += ']';
      return true;
    }
    return !rest_.empty() && (IsQuote(rest_[0]) ? ReadString() : ReadBareValue());
  }

  // Between quote tokens nothing is escaped.
  bool ReadString() {
    const char quote = rest_[0];
    rest_.remove_prefix(1);
    std::string string;
    while (!rest_.empty() && rest_[0] != quote && rest_[0] != kQuoteByte) {
      if (rest_[0] == '\\' && quote != kQuoteByte) {
        TakeEscape(rest_, string);
      } else {
        string += rest_[0];
        rest_.remove_prefix(1);
      }
    }
    WriteString(string);
    return TakeAnyOf(rest_, {&quote, 1});
  }

  bool ReadBareValue() {
    constexpr std::pair<std::string_view, std::string_view> kWords[] = {
        {"true", "true"}, {"false", "false"}, {"null", "null"},
        {"True", "true"}, {"False", "false"}, {"None", "null"}};
    size_t length = 0;
    for (int open = 0; length < rest_.size(); ++length) {
      const char c = rest_[length];
      if (c == kQuoteByte) return false;
      if (c == '(' || c == '[' || c == '{') ++open;
      if (c == ')' || c == ']' || c == '}') --open;
      if (open < 0 || (open == 0 && c == ',')) break;
    }
    const std::string_view value = TrimSpace(rest_.substr(0, length));
    rest_.remove_prefix(length);
    const auto* word = std::find_if(std::begin(kWords), std::end(kWords),
                                    [&](const auto& entry) { return entry.first == value; });
    if (word != std::end(kWords)) {
      json_ += word->second;
    } else if (IsJsonNumber(value)) {
      json_ += value;
    } else {
      WriteString(value);
    }
    return !value.empty();
  }

  void WriteString(std::string_view string) {
    constexpr std::string_view kEscaped = "\"\\\n\r\t";
    constexpr std::string_view kLetters = "\"\\nrt";
    json_ += '"';
    for (const char c : string) {
      if (const size_t index = kEscaped.find(c); index != kNotFound) {
        json_ += {'\\', kLetters[index]};
      } else if (static_cast<uint8_t>(c) < ' ') {
        json_ += fmt::format("\\u{:04x}", static_cast<int>(c));
      } else {
        json_ += c;
      }
    }
    json_ += '"';
  }

  std::string_view rest_;
  std::string json_;
};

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

}  // namespace

std::optional<ParsedCall> TakeCall(std::string_view& text, std::span<const std::string> declared) {
  const size_t open = text.find_first_of("{(");
  if (open == kNotFound) return std::nullopt;
  const std::optional<std::string_view> name = ToolName(text.substr(0, open), declared);
  ArgumentReader reader(text.substr(open));
  if (!name || !reader.ReadArguments()) return std::nullopt;
  text = reader.rest();
  return ParsedCall{std::string(*name), reader.TakeJson()};
}

}  // namespace culet
