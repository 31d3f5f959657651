// How long a request may be: by the model, by --context and by the memory budget.
#pragma once

#include <cstddef>

#include "base/kv_page.h"
#include "engine/request.h"

namespace culet {

// Of a conversation: where its prompt ends, and where the request resumed.
inline constexpr int kMaxRestorePoints = 2;

struct Limits {
  int context = 0;
  bool context_is_the_models = true;
  int vocab_size = 0;
  int window = 0;
  int chunk = 0;
  int max_wanted = 0;  // Rows with logits in one step.
  PerKind<size_t> page_bytes;
  size_t kv_budget_bytes = 0;

  // At the peak of a sequence that reaches `length` tokens.
  size_t KvBytes(int length, int restore_points = 0) const;
  // The longest sequence within the context that the budget holds.
  int LongestInBudget(int restore_points = 0) const;

  // Returns how many tokens the request may generate. Throws if it can never run.
  int Admit(const Request& request) const;
};

}  // namespace culet
