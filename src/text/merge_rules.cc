#include "text/merge_rules.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "base/error.h"
#include "base/utf8.h"

namespace culet {
namespace {

constexpr size_t kNeighbourBits = size_t{1} << 21;  // Gemma's pieces hold about 70,000 pairs.

uint64_t HashPair(uint32_t left, uint32_t right) { return MixBits(uint64_t{left} << 32 | right); }

size_t CheckedMergeCount(const Vocabulary& vocabulary) {
  const size_t count = vocabulary.merges.size();
  if (count > HashIndex::kMaxEntries) {
    Fail("tokenizer: expected at most {} merges, found {}", HashIndex::kMaxEntries, count);
  }
  return count;
}

// Maps higher scores to lower ranks, and equal ones (both zeros too) to equal ranks.
uint32_t RankOfScore(float score) {
  const auto bits = std::bit_cast<uint32_t>(score == 0 ? 0.0F : score);
  return bits >> 31 != 0 ? bits : 0x7FFFFFFF - bits;
}

}  // namespace

MergeRules::MergeRules(const Vocabulary& vocabulary, const PieceTable& pieces)
    : pieces_(pieces), index_(CheckedMergeCount(vocabulary)), neighbours_(kNeighbourBits) {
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
  return HashPair(left, right) % kNeighbourBits;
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
  for (const std::string_view merge : merges) {
    const auto id_of = [&](std::string_view piece) {
      if (const std::optional<TokenId> id = pieces_.Find(piece)) return *id;
      Fail(
          "tokenizer: the merge \"{}\" needs the piece \"{}\", which the vocabulary lacks; "
          "download the model again",
          RepairUtf8(merge), RepairUtf8(piece));
    };
    const size_t space = merge.find(' ', 1);
    if (space == std::string_view::npos) {
      Fail("tokenizer: expected a merge of two pieces, found \"{}\"", RepairUtf8(merge));
    }
    const std::string_view left = merge.substr(0, space);
    const std::string_view right = merge.substr(space + 1);
    joined.assign(left).append(right);
    const Listed rule = {id_of(left), id_of(right), id_of(joined)};
    if (pieces_.kind(rule.result) != PieceKind::kControl) listed_.push_back(rule);
  }
  // In a loop of its own, the cache misses of successive insertions overlap.
  for (size_t rank = 0; rank < listed_.size(); ++rank) {
    const Listed& rule = listed_[rank];
    index_.Insert(HashPair(rule.left, rule.right), rank, [&](uint32_t other) {
      return listed_[other].left == rule.left && listed_[other].right == rule.right;
    });
  }
}

std::optional<Merge> MergeRules::Find(TokenId left, TokenId right) const {
  if (!scores_.empty()) return FindByScore(left, right);
  const std::optional<uint32_t> rank = index_.Find(HashPair(left, right), [&](uint32_t at) {
    return listed_[at].left == left && listed_[at].right == right;
  });
  if (!rank) return std::nullopt;
  return Merge{*rank, listed_[*rank].result};
}

std::optional<Merge> MergeRules::FindByScore(TokenId left, TokenId right) const {
  std::string joined(pieces_.piece(left));
  joined += pieces_.piece(right);
  const std::optional<TokenId> id = pieces_.Find(joined);
  if (!id || pieces_.kind(*id) != PieceKind::kNormal) return std::nullopt;
  return Merge{RankOfScore(scores_[*id]), *id};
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
