// A tokenizer's data, as read from tokenizer.json or a GGUF file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace culet {

enum class PieceKind : uint8_t {
  kNormal,
  kControl,  // A special token: only the chat renderer or a raw prompt can produce it.
  kLiteral,  // Cut out of any text before merging (Gemma 3's whitespace runs and HTML tags).
  kByte,     // <0xNN>
  kUnused,
};

struct Vocabulary {
  std::vector<std::string> pieces;  // By id; a space is U+2581.
  std::vector<PieceKind> kinds;     // By id.
  // Best first, the halves joined by an ASCII space. Empty where `scores` rank the merges instead.
  std::vector<std::string> merges;
  std::vector<float> scores;  // By id (Gemma 3 GGUF files).
};

// Parses a tokenizer.json. `source` names the file in errors.
Vocabulary ParseTokenizerJson(std::string_view json, std::string_view source);

}  // namespace culet
