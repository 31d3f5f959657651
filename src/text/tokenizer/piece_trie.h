// Finds the pieces that are cut out of a text before any merging.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace culet {

class PieceTrie {
 public:
  PieceTrie() : nodes_(1) {}

  // `piece` must not be empty.
  void Add(std::string_view piece, TokenId id);

  // The longest piece that `text`, which must not be empty, starts with.
  std::optional<TokenId> MatchStart(std::string_view text) const;

 private:
  // Links are indices into `nodes_`, where zero stands for none.
  struct Node {
    char byte = 0;
    uint32_t first_child = 0;
    uint32_t next_sibling = 0;
    std::optional<TokenId> id;
  };

  uint32_t Child(uint32_t parent, char byte) const;

  std::array<uint32_t, 256> roots_ = {};  // By first byte.
  std::vector<Node> nodes_;
};

}  // namespace culet
