#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/utf8.h"

namespace culet {
namespace {

bool IsSpace(char32_t code) {
  constexpr std::u32string_view kOthers = U"\x85\xA0\u1680\u2028\u2029\u202F\u205F\u3000";
  return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ') ||
         (code >= 0x2000 && code <= 0x200A) || (code >= 0x80 && kOthers.find(code) != kOthers.npos);
}

// utf8proc maps one character to one. Where Python gives several, as "SS" for U+00DF, they are
// those of the character's case folding, which utf8proc has.
void AppendMapped(int32_t code, int32_t (*map)(int32_t), bool may_expand, std::string& out) {
  std::array<int32_t, 3> folded = {};
  int unused = 0;
  const auto count = may_expand ? utf8proc_decompose_char(code, folded.data(), folded.size(),
                                                          UTF8PROC_CASEFOLD, &unused)
                                : 1;
  if (count < 2 || count > std::ssize(folded)) return AppendUtf8(map(code), out);
  for (const int32_t part : std::span(folded).first(count)) AppendUtf8(map(part), out);
}

// Converts the first character of `text` and removes it.
char32_t MoveInCase(std::string_view& text, bool upper, std::string& out) {
  constexpr int32_t kDottedCapitalI = 0x130;
  const Utf8Character character = ReadUtf8(text);
  const auto code = static_cast<int32_t>(character.code);
  if (!character.valid()) {
    out += text.substr(0, character.length);
  } else if (upper) {
    AppendMapped(code, utf8proc_toupper, utf8proc_category(code) != UTF8PROC_CATEGORY_LU, out);
  } else {
    AppendMapped(code, utf8proc_tolower, code == kDottedCapitalI, out);
  }
  text.remove_prefix(character.length);
  return character.code;
}

bool HasCase(char32_t character) {
  const auto code = static_cast<int32_t>(character);
  return utf8proc_tolower(code) != code || utf8proc_toupper(code) != code;
}

}  // namespace

int64_t CountCharacters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string_view TrimSpace(std::string_view text) {
  size_t start = text.size();
  size_t end = text.size();
  for (size_t at = 0; at < text.size();) {
    const Utf8Character character = ReadUtf8(text.substr(at));
    if (!IsSpace(character.code)) {
      start = std::min(start, at);
      end = at + character.length;
    }
    at += character.length;
  }
  return text.substr(start, end - start);
}

std::string ToLower(std::string_view text) {
  constexpr std::string_view kCapitalSigma = "\u03A3";
  constexpr std::string_view kFinalSigma = "\u03C2";
  std::string lower;
  char32_t previous = 0;
  while (!text.empty()) {
    const bool sigma_after_letter = text.starts_with(kCapitalSigma) && HasCase(previous);
    previous = MoveInCase(text, /*upper=*/false, lower);
    if (sigma_after_letter && (text.empty() || !HasCase(ReadUtf8(text).code))) {
      lower.replace(lower.size() - kFinalSigma.size(), kFinalSigma.size(), kFinalSigma);
    }
  }
  return lower;
}

std::string ToUpper(std::string_view text) {
  std::string upper;
  while (!text.empty()) MoveInCase(text, /*upper=*/true, upper);
  return upper;
}

}  // namespace culet
