// A request's logit bias and its penalties, which concern few tokens of the vocabulary.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "engine/logits.h"
#include "engine/request.h"

namespace culet {

class Penalties {
 public:
  // Throws for an option out of range.
  explicit Penalties(const SamplingOptions& options);

  void AddPrompt(std::span<const TokenId> prompt);
  void AddOutput(TokenId token);

  // Moves the tokens that it concerns from `logits` to `changed`, capped and then changed. Their
  // places are left at minus infinity.
  void Extract(std::span<float> logits, float softcap, std::vector<Candidate>& changed) const;

 private:
  struct Entry {
    TokenId id = 0;
    float bias = 0;
    int outputs = 0;
    bool seen = false;  // In the prompt or the output.
  };

  Entry& EntryFor(TokenId id);

  float repetition_;
  float frequency_;
  float presence_;
  std::vector<Entry> entries_;
  std::unordered_map<TokenId, size_t> places_;
};

}  // namespace culet
