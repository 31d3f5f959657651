#include "hub/names.h"

#include <algorithm>
#include <cctype>

namespace culet::hub {
namespace {

constexpr size_t kMaxPartLength = 96;  // The hub's own limit on an owner's or a model's name.
constexpr size_t kMaxFileNameLength = 1024;
constexpr size_t kMaxQuotedLength = 300;

bool IsControl(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7f; }

bool IsNameCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '-' || c == '.';
}

// "--" separates the two parts in a cache folder's name, so neither may hold it.
bool IsNamePart(std::string_view part) {
  const auto is_edge = [](char c) { return c != '.' && c != '-'; };
  return !part.empty() && part.size() <= kMaxPartLength &&
         std::all_of(part.begin(), part.end(), IsNameCharacter) && is_edge(part.front()) &&
         is_edge(part.back()) && part.find("--") == part.npos && part.find("..") == part.npos;
}

bool IsHex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == text.npos;
}

}  // namespace

std::optional<ModelName> ParseModelName(std::string_view name) {
  const size_t colon = name.find(':');
  ModelName parsed{.repository = std::string(name.substr(0, colon))};
  if (!IsRepositoryName(parsed.repository)) return std::nullopt;
  if (colon != name.npos) {
    parsed.quant = name.substr(colon + 1);
    if (!IsSafeFileName(parsed.quant)) return std::nullopt;
  }
  return parsed;
}

bool IsRepositoryName(std::string_view name) {
  const size_t slash = name.find('/');
  return slash != name.npos && IsNamePart(name.substr(0, slash)) &&
         IsNamePart(name.substr(slash + 1));
}

bool IsSafeFileName(std::string_view name) {
  if (name.size() > kMaxFileNameLength || name.find('\\') != name.npos ||
      std::any_of(name.begin(), name.end(), IsControl)) {
    return false;
  }
  while (true) {
    const size_t slash = name.find('/');
    const std::string_view part = name.substr(0, slash);
    if (part.empty() || part == "." || part == "..") return false;
    if (slash == name.npos) return true;
    name.remove_prefix(slash + 1);
  }
}

bool IsSha1(std::string_view text) { return text.size() == 40 && IsHex(text); }

bool IsSha256(std::string_view text) { return text.size() == 64 && IsHex(text); }

std::string Lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

Match MatchWord(std::string_view name, std::string_view word) {
  const auto is_alphanumeric = [](unsigned char c) { return std::isalnum(c) != 0; };
  Match best = Match::kNone;
  for (size_t at = name.find(word); at != name.npos; at = name.find(word, at + 1)) {
    const std::string_view before = name.substr(0, at);
    const std::string_view after = name.substr(at + word.size());
    if (!before.empty() && is_alphanumeric(before.back())) continue;
    if (!after.empty() && is_alphanumeric(after.front())) continue;
    if (after.starts_with("-unquantized")) continue;  // Google's name for the QAT weights.
    const bool variant = after.starts_with('_') || before.ends_with("ud-");
    best = std::max(best, variant ? Match::kVariant : Match::kWord);
  }
  return best;
}

std::string Printable(std::string_view text) {
  std::string printable(text.substr(0, kMaxQuotedLength));
  for (char& c : printable) {
    if (IsControl(c) || static_cast<unsigned char>(c) > 0x7f) c = '?';
  }
  return printable;
}

}  // namespace culet::hub
