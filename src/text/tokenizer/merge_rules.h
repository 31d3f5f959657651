// Which neighbouring pieces join, and in what order.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/piece_table.h"
#include "text/tokenizer/vocabulary.h"

namespace culet {

struct Merge {
  uint32_t rank;  // The lowest goes first.
  TokenId result;
};

// No merge gives a control token, whatever the vocabulary lists.
class MergeRules {
 public:
  // `pieces` must outlive the rules.
  MergeRules(const Vocabulary& vocabulary, const PieceTable& pieces);

  std::optional<Merge> Find(TokenId left, TokenId right) const;

  // False only if no piece holds these characters side by side, so that a text can be cut between
  // them without changing its tokens.
  bool MayJoin(char32_t left, char32_t right) const { return neighbours_[PairBit(left, right)]; }

 private:
  static constexpr uint32_t kNoRank = UINT32_MAX;

  // A listed merge, filed under its result. Its halves need no look-up, which keeps start-up short.
  struct Listed {
    uint32_t left_bytes;
    uint32_t earlier;  // The rank of another merge with the same result.
  };

  static size_t PairBit(char32_t left, char32_t right);

  void ReadMerges(const std::vector<std::string>& merges);
  void NoteNeighbours(std::string_view piece);

  const PieceTable& pieces_;
  std::vector<Listed> listed_;       // By rank.
  std::vector<uint32_t> last_rank_;  // By id, the last merge that gives the piece.
  std::vector<float> scores_;        // By id; only where no merges are listed.
  std::vector<bool> neighbours_;
};

// Merges a run of pieces, best pair first and leftmost on a tie, in time n log n.
class Merger {
 public:
  explicit Merger(const MergeRules& rules) : rules_(rules) {}

  void Append(TokenId id);
  // Merges what was appended and moves the result to the end of `tokens`.
  void Flush(std::vector<TokenId>& tokens);

 private:
  static constexpr int32_t kNone = -1;

  // A node of a linked list. One that was merged into its left neighbour has the id kNone.
  struct Symbol {
    TokenId id;
    int32_t previous;
    int32_t next;
  };

  // Stale once either symbol has changed.
  struct Candidate {
    uint64_t order;  // The rank above the left symbol's position.
    TokenId left;
    TokenId right;
    TokenId result;

    bool operator>(const Candidate& other) const { return order > other.order; }
  };

  void Propose(int32_t left);
  void Apply(const Candidate& candidate);

  const MergeRules& rules_;
  std::vector<Symbol> symbols_;
  std::vector<Candidate> heap_;
};

}  // namespace culet
