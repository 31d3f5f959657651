#include "text/tokenizer/vocabulary.h"

#include <utility>

#include "base/error.h"
#include "base/text_file.h"
#include "text/tokenizer/json_cursor.h"
#include "text/tokenizer/piece_table.h"

namespace culet {
namespace {

class TokenizerJsonReader {
 public:
  TokenizerJsonReader(std::string_view json, std::string_view source)
      : cursor_(json, source), source_(source) {}

  Vocabulary Read() && {
    cursor_.ReadObject([this](std::string_view key) {
      if (key == "model") {
        cursor_.ReadObject([this](std::string_view field) { ReadModelField(field); });
      } else if (key == "added_tokens" && cursor_.Peek() == '[') {
        cursor_.ReadArray([this] { ReadAddedToken(); });
      } else if (key == "normalizer" || key == "pre_tokenizer") {
        ReadTextSteps();
      } else {
        cursor_.SkipValue();
      }
    });
    cursor_.ExpectEnd();
    if (!foreign_feature_.empty()) {
      Fail("{}: expected a Gemma tokenizer, found one that uses {}; use the model's own file",
           source_, foreign_feature_);
    }
    if (!has_vocab_) Fail("{}: expected a tokenizer, found no pieces under model.vocab", source_);
    return std::move(vocabulary_);
  }

 private:
  void ReadModelField(std::string_view field) {
    if (field == "type") {
      const std::string type = cursor_.ReadString();
      if (type != "BPE") cursor_.Refuse(fmt::format("expected a BPE tokenizer, found {}", type));
    } else if (field == "vocab" && cursor_.Peek() == '{') {
      cursor_.ReadObject([this](std::string_view piece) {
        has_vocab_ = true;
        Place(piece, cursor_.ReadInteger());
      });
    } else if (field == "merges") {
      cursor_.ReadArray([this] { ReadMerge(); });
    } else if (field == "ignore_merges") {
      if (cursor_.ReadBoolean()) foreign_feature_ = field;
    } else if ((field == "continuing_subword_prefix" || field == "end_of_word_suffix") &&
               cursor_.Peek() == '"') {
      if (!cursor_.ReadString().empty()) foreign_feature_ = field;
    } else {
      cursor_.SkipValue();
    }
  }

  // Either "left right" or ["left", "right"].
  void ReadMerge() {
    std::string& merge = vocabulary_.merges.emplace_back();
    if (cursor_.Peek() == '"') {
      cursor_.AppendString(merge);
      return;
    }
    int halves = 0;
    cursor_.ReadArray([&] {
      if (halves++ > 0) merge += ' ';
      cursor_.AppendString(merge);
    });
    if (halves != 2) cursor_.Refuse(fmt::format("expected a merge of 2 pieces, found {}", halves));
  }

  void ReadAddedToken() {
    int64_t id = -1;
    std::string content;
    bool special = false;
    cursor_.ReadObject([&](std::string_view key) {
      if (key == "id") {
        id = cursor_.ReadInteger();
      } else if (key == "content") {
        content = cursor_.ReadString();
      } else if (key == "special") {
        special = cursor_.ReadBoolean();
      } else if (key == "lstrip" || key == "rstrip" || key == "single_word") {
        if (cursor_.ReadBoolean()) foreign_feature_ = fmt::format("added tokens with {}", key);
      } else {
        cursor_.SkipValue();
      }
    });
    Place(content, id);
    vocabulary_.kinds[id] = special ? PieceKind::kControl : PieceKind::kLiteral;
  }

  // Gemma replaces spaces and then splits at the none that are left. Other steps would change ids.
  void ReadTextSteps() {
    if (cursor_.Peek() == '[') return cursor_.ReadArray([this] { ReadTextSteps(); });
    if (cursor_.Peek() != '{') return cursor_.SkipValue();
    cursor_.ReadObject([this](std::string_view key) {
      if (key == "Regex") foreign_feature_ = "a regular expression";
      if (key != "type") return ReadTextSteps();
      std::string type = cursor_.ReadString();
      if (type != "Sequence" && type != "Replace" && type != "Split") {
        foreign_feature_ = std::move(type);
      }
    });
  }

  // Ids that the file leaves out stay empty and unused.
  void Place(std::string_view piece, int64_t id) {
    if (id < 0 || id >= kMaxPieces) {
      cursor_.Refuse(fmt::format("expected an id from 0 to {} for \"{}\", found {}", kMaxPieces - 1,
                                 piece, id));
    }
    if (static_cast<size_t>(id) >= vocabulary_.pieces.size()) {
      vocabulary_.pieces.resize(id + 1);
      vocabulary_.kinds.resize(id + 1, PieceKind::kUnused);
    }
    std::string& placed = vocabulary_.pieces[id];
    if (vocabulary_.kinds[id] == PieceKind::kUnused) {
      placed = piece;
      vocabulary_.kinds[id] = ByteOfPiece(piece) ? PieceKind::kByte : PieceKind::kNormal;
    } else if (placed != piece) {
      cursor_.Refuse(fmt::format("id {} is given to both \"{}\" and \"{}\"", id, placed, piece));
    }
  }

  JsonCursor cursor_;
  std::string_view source_;
  Vocabulary vocabulary_;
  bool has_vocab_ = false;
  std::string foreign_feature_;  // Reported last, as the model's type says more.
};

}  // namespace

Vocabulary ParseTokenizerJson(std::string_view json, std::string_view source) {
  // Only a file saved with a byte-order mark or as UTF-16 pays for a copy.
  if (json.size() >= 2 && (json[0] != '{' || json[1] == '\0')) {
    return TokenizerJsonReader(DecodeText(json, source), source).Read();
  }
  return TokenizerJsonReader(json, source).Read();
}

}  // namespace culet
