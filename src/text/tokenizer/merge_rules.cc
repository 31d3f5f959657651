#include "text/tokenizer/merge_rules.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>

#include "base/error.h"
#include "base/utf8.h"

namespace culet {
namespace {

constexpr int kLogNeighbourBits = 21;  // Far more bits than there are pairs of characters.

// Maps higher scores to lower ranks, and equal ones (both zeros too) to equal ranks.
uint32_t RankOfScore(float score) {
  const auto bits = std::bit_cast<uint32_t>(score == 0 ? 0.0F : score);
  return bits >> 31 != 0 ? bits : 0x7FFFFFFF - bits;
}

// Merges mostly come in the order of their results, which spares a look-up in the hash table.
TokenId FindNear(const PieceTable& pieces, std::string_view piece, TokenId previous) {
  for (const TokenId id : {previous, previous + 1}) {
    if (id < pieces.size() && pieces.piece(id) == piece) return id;
  }
  if (const std::optional<TokenId> id = pieces.Find(piece)) return *id;
  Fail(
      "tokenizer: a merge gives the piece \"{}\", which the vocabulary lacks; download the model "
      "again",
      RepairUtf8(piece));
}

}  // namespace

MergeRules::MergeRules(const Vocabulary& vocabulary, const PieceTable& pieces)
    : pieces_(pieces),
      last_rank_(pieces.size(), kNoRank),
      neighbours_(size_t{1} << kLogNeighbourBits) {
  for (TokenId id = 0; id < pieces.size(); ++id) NoteNeighbours(pieces.piece(id));
  if (!vocabulary.merges.empty()) {
    ReadMerges(vocabulary.merges);
  } else if (vocabulary.scores.size() == vocabulary.pieces.size()) {
    scores_ = vocabulary.scores;
  } else if (!vocabulary.scores.empty()) {
    Fail("tokenizer: expected a score for each of {} pieces, found {}", pieces.size(),
         vocabulary.scores.size());
  }
}

size_t MergeRules::PairBit(char32_t left, char32_t right) {
  return (uint64_t{left} << 32 | right) * 0x9E3779B97F4A7C15 >> (64 - kLogNeighbourBits);
}

void MergeRules::NoteNeighbours(std::string_view piece) {
  std::optional<char32_t> previous;
  while (!piece.empty()) {
    const Utf8Character character = ReadUtf8(piece);
    if (previous) neighbours_[PairBit(*previous, character.code)] = true;
    previous = character.code;
    piece.remove_prefix(character.length);
  }
}

void MergeRules::ReadMerges(const std::vector<std::string>& merges) {
  listed_.reserve(merges.size());
  std::string joined;
  TokenId result = 0;
  for (const std::string_view merge : merges) {
    const size_t space = merge.find(' ', 1);
    if (space == std::string_view::npos) {
      Fail("tokenizer: expected a merge of two pieces, found \"{}\"", RepairUtf8(merge));
    }
    joined.assign(merge.substr(0, space)).append(merge.substr(space + 1));
    result = FindNear(pieces_, joined, result);
    if (pieces_.kind(result) == PieceKind::kControl) continue;
    listed_.push_back({static_cast<uint32_t>(space), last_rank_[result]});
    last_rank_[result] = listed_.size() - 1;
  }
}

std::optional<Merge> MergeRules::Find(TokenId left, TokenId right) const {
  const std::string_view start = pieces_.piece(left);
  std::array<char, 2 * kMaxPieceBytes> joined;
  size_t size = start.copy(joined.data(), kMaxPieceBytes);
  size += pieces_.piece(right).copy(&joined[size], kMaxPieceBytes);
  const std::optional<TokenId> id = pieces_.Find({joined.data(), size});
  if (!id) return std::nullopt;

  if (!scores_.empty() && pieces_.kind(*id) == PieceKind::kNormal) {
    return Merge{RankOfScore(scores_[*id]), *id};
  }
  for (uint32_t rank = last_rank_[*id]; rank != kNoRank; rank = listed_[rank].earlier) {
    if (listed_[rank].left_bytes == start.size()) return Merge{rank, *id};
  }
  return std::nullopt;
}

void Merger::Append(TokenId id) {
  const auto position = static_cast<int32_t>(symbols_.size());
  symbols_.push_back({id, position - 1, kNone});
  if (position == 0) return;
  symbols_[position - 1].next = position;
  Propose(position - 1);
}

void Merger::Flush(std::vector<TokenId>& tokens) {
  while (!heap_.empty()) {
    std::pop_heap(heap_.begin(), heap_.end(), std::greater<>());
    const Candidate best = heap_.back();
    heap_.pop_back();
    Apply(best);
  }
  for (const Symbol& symbol : symbols_) {
    if (symbol.id != kNone) tokens.push_back(symbol.id);
  }
  symbols_.clear();
}

void Merger::Propose(int32_t left) {
  if (left == kNone || symbols_[left].next == kNone) return;
  const TokenId left_id = symbols_[left].id;
  const TokenId right_id = symbols_[symbols_[left].next].id;
  const std::optional<Merge> merge = rules_.Find(left_id, right_id);
  if (!merge) return;
  const uint64_t order = uint64_t{merge->rank} << 32 | static_cast<uint32_t>(left);
  heap_.push_back({order, left_id, right_id, merge->result});
  std::push_heap(heap_.begin(), heap_.end(), std::greater<>());
}

void Merger::Apply(const Candidate& candidate) {
  const auto position = static_cast<int32_t>(candidate.order & UINT32_MAX);
  Symbol& left = symbols_[position];
  // A symbol's `next` changes only together with its id.
  if (left.id != candidate.left || symbols_[left.next].id != candidate.right) return;
  Symbol& right = symbols_[left.next];
  left.id = candidate.result;
  left.next = right.next;
  right.id = kNone;
  if (left.next != kNone) symbols_[left.next].previous = position;
  Propose(left.previous);
  Propose(position);
}

}  // namespace culet
