// A set of tokens as bits: token `id` is bit id % 32 of word id / 32.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/token.h"

namespace culet {

inline constexpr size_t kTokensInWord = 32;

inline size_t TokenWords(size_t tokens) { return (tokens + kTokensInWord - 1) / kTokensInWord; }

// In these, `id` lies within the words.
inline bool HasToken(std::span<const uint32_t> words, TokenId id) {
  return (words[id / kTokensInWord] >> (id % kTokensInWord) & 1) != 0;
}
inline void AddToken(std::span<uint32_t> words, TokenId id) {
  words[id / kTokensInWord] |= uint32_t{1} << (id % kTokensInWord);
}
inline void RemoveToken(std::span<uint32_t> words, TokenId id) {
  words[id / kTokensInWord] &= ~(uint32_t{1} << (id % kTokensInWord));
}

}  // namespace culet
