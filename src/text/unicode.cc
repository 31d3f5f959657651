#include "text/unicode.h"

#include <algorithm>
#include <span>

#include "base/utf8.h"
#include "text/case_tables.h"

namespace culet {
namespace {

bool IsSpace(char32_t code) {
  constexpr std::u32string_view kOthers = U"\x85\xA0\u1680\u2028\u2029\u202F\u205F\u3000";
  return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ') ||
         (code >= 0x2000 && code <= 0x200A) || (code >= 0x80 && kOthers.find(code) != kOthers.npos);
}

struct CaseMap {
  std::span<const CaseRun> runs;
  std::span<const CaseExpansion> expansions;

  char32_t Single(char32_t code) const {
    const auto run = std::ranges::lower_bound(runs, code, {}, &CaseRun::last);
    const bool maps =
        run != runs.end() && code >= run->first && (code - run->first) % run->step == 0;
    return maps ? code + run->offset : code;
  }

  // Converts the first character of `text` and removes it.
  char32_t Move(std::string_view& text, std::string& out) const {
    const auto [code, length, status] = ReadUtf8(text);
    const auto expansion = std::ranges::lower_bound(expansions, code, {}, &CaseExpansion::code);
    if (status != Utf8Character::Status::kValid) {
      out += text.substr(0, length);
    } else if (expansion != expansions.end() && expansion->code == code) {
      for (const char16_t unit : expansion->result) AppendUtf8(unit, out);
    } else {
      AppendUtf8(Single(code), out);
    }
    text.remove_prefix(length);
    return code;
  }
};

constexpr CaseMap kLower = {kLowerRuns, kLowerExpansions};
constexpr CaseMap kUpper = {kUpperRuns, kUpperExpansions};

bool HasCase(char32_t code) { return kLower.Single(code) != code || kUpper.Single(code) != code; }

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
    previous = kLower.Move(text, lower);
    if (sigma_after_letter && (text.empty() || !HasCase(ReadUtf8(text).code))) {
      lower.replace(lower.size() - kFinalSigma.size(), kFinalSigma.size(), kFinalSigma);
    }
  }
  return lower;
}

std::string ToUpper(std::string_view text) {
  std::string upper;
  while (!text.empty()) kUpper.Move(text, upper);
  return upper;
}

}  // namespace culet
