#include "text/tokenizer/token_index.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "base/utf8.h"
#include "text/notation.h"
#include "text/tokenizer/tokenizer.h"
#include "text/unicode.h"

namespace culet {
namespace {

struct IndexedToken {
  uint64_t head;  // The first eight bytes, which settle most comparisons.
  uint32_t start;
  uint32_t length;
  TokenId id;
};

uint64_t FirstEightBytes(std::string_view bytes) {
  uint64_t head = 0;
  for (size_t i = 0; i < 8; ++i) head = head << 8 | (i < bytes.size() ? uint8_t(bytes[i]) : 0);
  return head;
}

TokenTier TierOf(std::string_view bytes, int64_t characters) {
  if (characters > TokenIndex::kMaxCharacters || !IsValidUtf8(bytes)) return kOtherTier;
  if (std::ranges::all_of(bytes, IsBareKeyByte)) return kWordTier;
  const auto needs_escape = [](uint8_t byte) { return byte < ' ' || byte == '"' || byte == '\\'; };
  return std::ranges::none_of(bytes, needs_escape) ? kProseTier : kOtherTier;
}

std::vector<TokenIndex::Node> BuildTokenTrie(std::vector<IndexedToken>& tokens,
                                             std::string_view text) {
  const auto bytes_of = [text](const IndexedToken& token) {
    return text.substr(token.start, token.length);
  };
  std::ranges::sort(tokens, [&](const IndexedToken& a, const IndexedToken& b) {
    return a.head != b.head ? a.head < b.head : bytes_of(a) < bytes_of(b);
  });
  std::vector<TokenIndex::Node> nodes;
  std::vector<size_t> path;
  const auto shorten_path = [&](size_t length) {
    for (; path.size() > length; path.pop_back()) nodes[path.back()].after = nodes.size();
  };
  std::string_view previous;
  for (const IndexedToken& token : tokens) {
    const std::string_view bytes = bytes_of(token);
    const size_t shared = std::ranges::mismatch(bytes, previous).in1 - bytes.begin();
    shorten_path(std::min(shared, bytes.size() - 1));
    for (size_t depth = path.size(); depth < bytes.size(); ++depth) {
      path.push_back(nodes.size());
      nodes.push_back({static_cast<uint8_t>(bytes[depth]), static_cast<uint16_t>(depth)});
    }
    nodes.back().token = token.id;
    previous = bytes;
  }
  shorten_path(0);
  nodes.shrink_to_fit();
  return nodes;
}

}  // namespace

TokenIndex::TokenIndex(const Tokenizer& tokenizer)
    : tiers_(tokenizer.size(), kTierCount), characters_(tokenizer.size()) {
  std::string text;
  std::array<std::vector<IndexedToken>, kTierCount> tokens;
  for (TokenId id = 0; id < tokenizer.size(); ++id) {
    const std::string bytes = tokenizer.Bytes(id);
    // The byte token that equals kQuoteByte must not pass for a quote.
    if (tokenizer.IsControl(id) || bytes.empty() || bytes.find(kQuoteByte) != std::string::npos) {
      continue;
    }
    const int64_t characters = CountCharacters(bytes);
    tiers_[id] = TierOf(bytes, characters);
    characters_[id] = std::min<int64_t>(characters, kMaxCharacters);
    tokens[tiers_[id]].push_back({FirstEightBytes(bytes), static_cast<uint32_t>(text.size()),
                                  static_cast<uint32_t>(bytes.size()), id});
    text += bytes;
    longest_token_ = std::max(longest_token_, static_cast<int>(bytes.size()));
  }
  for (int tier = 0; tier < kTierCount; ++tier) tries_[tier] = BuildTokenTrie(tokens[tier], text);
}

}  // namespace culet
