// A request's logit bias and its penalties, which concern few tokens of the vocabulary.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "backend/logit_question.h"
#include "engine/request/request.h"

namespace culet {

class Penalties {
 public:
  // Throws for an option out of range.
  explicit Penalties(const SamplingOptions& options);

  void AddPrompt(std::span<const TokenId> prompt);
  void AddOutput(TokenId token);

  // Until the next token is added.
  std::span<const LogitChange> changes() const { return changes_; }
  // If not, the changes are the same for every token of the reply.
  bool tracks_output() const { return repetition_ != 1 || frequency_ != 0 || presence_ != 0; }

 private:
  struct Entry {
    size_t place = 0;  // In `changes_`.
    int outputs = 0;
  };

  Entry& EntryFor(TokenId id);

  float repetition_;
  float frequency_;
  float presence_;
  std::vector<LogitChange> changes_;
  std::unordered_map<TokenId, Entry> entries_;
};

}  // namespace culet
