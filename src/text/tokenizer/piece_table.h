// A vocabulary's pieces, by id and by text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/hash_index.h"
#include "text/tokenizer/vocabulary.h"

namespace culet {

inline constexpr int kMaxPieces = 1 << 21;                // Gemma has 2^18.
inline constexpr size_t kMaxPieceBytes = 1024;            // Gemma's longest has 93.
inline constexpr std::string_view kSpaceMark = "\u2581";  // How pieces spell a space.

std::string MarkSpaces(std::string_view text);

// The byte that a piece "<0xNN>" stands for.
std::optional<uint8_t> ByteOfPiece(std::string_view piece);

class PieceTable {
 public:
  // Special tokens and bytes are known by their text, since GGUF files mislabel them.
  explicit PieceTable(const Vocabulary& vocabulary);

  int size() const { return static_cast<int>(kinds_.size()); }
  PieceKind kind(TokenId id) const { return kinds_[id]; }
  std::string_view piece(TokenId id) const {
    return {text_.data() + starts_[id], starts_[id + 1] - starts_[id]};
  }

  std::optional<TokenId> Find(std::string_view text) const;

 private:
  void Add(std::string_view text, PieceKind kind);

  std::string text_;                    // All pieces, joined.
  std::vector<uint32_t> starts_ = {0};  // By id, and one past the last.
  std::vector<PieceKind> kinds_;
  HashIndex index_;
};

}  // namespace culet
