// A vocabulary of bytes and special tokens, with none at Google's id and all labelled as normal.
#pragma once

#include <initializer_list>
#include <string>

#include "base/error.h"
#include "base/format.h"
#include "text/tokenizer/vocabulary.h"

namespace culet {

inline void AddPieces(Vocabulary& vocabulary, std::initializer_list<std::string> pieces,
                      PieceKind kind = PieceKind::kNormal) {
  vocabulary.pieces.insert(vocabulary.pieces.end(), pieces);
  vocabulary.kinds.resize(vocabulary.pieces.size(), kind);
}

inline Vocabulary SmallVocabulary() {
  Vocabulary vocabulary;
  for (int byte = 0; byte < 256; ++byte) AddPieces(vocabulary, {fmt::format("<0x{:02X}>", byte)});
  AddPieces(vocabulary,
            {"\u2581", "<bos>", "<eos>", "<|turn>", "<turn|>", "<|channel>", "<channel|>",
             "<|tool>", "<tool|>", "<|tool_call>", "<tool_call|>", "<|tool_response>",
             "<tool_response|>", "<|\"|>", "<|think|>", "<|image|>", "<image|>"});
  return vocabulary;
}

// The message of the Error that `action` throws.
template <typename Action>
std::string RefusalOf(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace culet
