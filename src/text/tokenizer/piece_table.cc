#include "text/tokenizer/piece_table.h"

#include <charconv>
#include <functional>
#include <initializer_list>
#include <span>

#include "base/error.h"
#include "base/utf8.h"
#include "text/special_tokens.h"

namespace culet {
namespace {

uint64_t HashText(std::string_view text) { return std::hash<std::string_view>()(text); }

size_t CheckedSize(const Vocabulary& vocabulary) {
  const size_t size = vocabulary.pieces.size();
  if (size == 0 || size > kMaxPieces) {
    Fail("tokenizer: expected 1 to {} pieces, found {}", kMaxPieces, size);
  }
  if (vocabulary.kinds.size() != size) {
    Fail("tokenizer: expected a type for each of {} pieces, found {}", size,
         vocabulary.kinds.size());
  }
  return size;
}

}  // namespace

std::string MarkSpaces(std::string_view text) {
  std::string marked;
  marked.reserve(text.size());
  for (const char byte : text) {
    if (byte == ' ') {
      marked += kSpaceMark;
    } else {
      marked += byte;
    }
  }
  return marked;
}

std::optional<uint8_t> ByteOfPiece(std::string_view piece) {
  if (piece.size() != 6 || !piece.starts_with("<0x") || piece.back() != '>') return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&piece[3], &piece[5], byte, 16).ptr != &piece[5]) return std::nullopt;
  return byte;
}

PieceTable::PieceTable(const Vocabulary& vocabulary) : index_(CheckedSize(vocabulary)) {
  for (size_t id = 0; id < vocabulary.pieces.size(); ++id) {
    const std::string& text = vocabulary.pieces[id];
    const PieceKind kind = vocabulary.kinds[id];
    if (ByteOfPiece(text)) {
      Add(text, PieceKind::kByte);
    } else if (kind == PieceKind::kLiteral || kind == PieceKind::kControl) {
      Add(MarkSpaces(text), kind);  // Files spell these with plain spaces.
    } else {
      Add(text, kind == PieceKind::kByte ? PieceKind::kNormal : kind);
    }
  }
  using Names = std::span<const std::string_view>;
  for (const Names names :
       std::initializer_list<Names>{special::kStops, special::kMediaMarkers, special::kOthers}) {
    for (const std::string_view name : names) {
      if (const std::optional<TokenId> id = Find(name)) kinds_[*id] = PieceKind::kControl;
    }
  }
}

void PieceTable::Add(std::string_view text, PieceKind kind) {
  const TokenId id = size();
  if (text.size() > kMaxPieceBytes) {
    Fail("tokenizer: expected pieces of at most {} bytes, but piece {} has {}", kMaxPieceBytes, id,
         text.size());
  }
  text_ += text;
  starts_.push_back(text_.size());
  kinds_.push_back(text.empty() ? PieceKind::kUnused : kind);
  if (text.empty()) return;
  const auto same = [&](TokenId other) { return piece(other) == text; };
  if (const std::optional<uint32_t> twin = index_.Insert(HashText(text), id, same)) {
    Fail(
        "tokenizer: the piece \"{}\" is a duplicate (ids {} and {}). Some published GGUF files had "
        "this fault and were replaced: download the model again",
        RepairUtf8(text), *twin, id);
  }
}

std::optional<TokenId> PieceTable::Find(std::string_view text) const {
  return index_.Find(HashText(text), [&](TokenId id) { return piece(id) == text; });
}

}  // namespace culet
