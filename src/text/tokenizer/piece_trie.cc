#include "text/tokenizer/piece_trie.h"

namespace culet {

void PieceTrie::Add(std::string_view piece, TokenId id) {
  uint32_t& root = roots_[static_cast<uint8_t>(piece[0])];
  if (root == 0) {
    root = nodes_.size();
    nodes_.emplace_back();
  }
  uint32_t node = root;
  for (const char byte : piece.substr(1)) {
    uint32_t child = Child(node, byte);
    if (child == 0) {
      child = nodes_.size();
      nodes_.push_back({.byte = byte, .next_sibling = nodes_[node].first_child});
      nodes_[node].first_child = child;
    }
    node = child;
  }
  nodes_[node].id = id;
}

std::optional<TokenId> PieceTrie::MatchStart(std::string_view text) const {
  std::optional<TokenId> longest;
  uint32_t node = roots_[static_cast<uint8_t>(text[0])];
  for (size_t length = 1; node != 0; ++length) {
    if (nodes_[node].id) longest = nodes_[node].id;
    node = length < text.size() ? Child(node, text[length]) : 0;
  }
  return longest;
}

uint32_t PieceTrie::Child(uint32_t parent, char byte) const {
  uint32_t child = nodes_[parent].first_child;
  while (child != 0 && nodes_[child].byte != byte) child = nodes_[child].next_sibling;
  return child;
}

}  // namespace culet
