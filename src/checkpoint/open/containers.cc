#include "checkpoint/open/containers.h"

#include <algorithm>
#include <limits>
#include <set>

#include "base/error.h"

namespace culet {

void ReadSampling(const ConfigKeys& from, std::string_view temperature_key,
                  GenerationDefaults& into) {
  into.temperature = static_cast<float>(from.Number(temperature_key, into.temperature));
  if (into.temperature < 0) from.Refuse(temperature_key, "must not be negative");
  // Both 0 and -1 are written for "no limit".
  into.top_k = std::max(0, from.Int("top_k", {-1, std::numeric_limits<int>::max()}, into.top_k));
  into.top_p = static_cast<float>(from.Number("top_p", into.top_p));
  if (into.top_p <= 0 || into.top_p > 1) from.Refuse("top_p", "must be above 0 and at most 1");
}

void AddTokenIds(const ConfigKeys& from, std::string_view key, int vocab_size,
                 std::vector<TokenId>& ids) {
  std::set<TokenId> seen(ids.begin(), ids.end());
  for (const TokenId id : from.Ints(key, {-1, std::numeric_limits<int>::max()})) {
    if (id >= 0 && id < vocab_size && seen.insert(id).second) ids.push_back(id);
  }
}

void FitVocabulary(int vocab_size, Vocabulary& vocabulary) {
  if (std::ssize(vocabulary.pieces) <= vocab_size) return;
  for (const PieceKind kind : std::span(vocabulary.kinds).subspan(vocab_size)) {
    if (kind != PieceKind::kControl && kind != PieceKind::kUnused) {
      Fail("the tokenizer has {} tokens, but the model's embedding only {} rows",
           vocabulary.pieces.size(), vocab_size);
    }
  }
  vocabulary.pieces.resize(vocab_size);
  vocabulary.kinds.resize(vocab_size);
  if (!vocabulary.scores.empty()) vocabulary.scores.resize(vocab_size);
}

}  // namespace culet
