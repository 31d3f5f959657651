// How long a request may be: by the model, by --context and by the memory budget.
#pragma once

#include <cstddef>

#include "cache/page_content.h"
#include "cache/page_pool.h"
#include "engine/request/request.h"

namespace culet {

// What a request's media take while its prompt is computed.
struct MediaNeeds {
  int longest_block = 0;
  size_t bytes = 0;  // At the peak: an encoder, scratch, and the soft tokens of one step.
};

struct Limits {
  int context = 0;
  bool context_is_the_models = true;
  int vocab_size = 0;
  int chunk = 0;
  int max_wanted = 0;      // Rows with logits in one step, and so requests that run together.
  int output_reserve = 0;  // Most tokens ahead for which a running request holds room.
  PageGeometry geometry;
  PageBudget budget;  // What weights and scratch leave.

  // Of a sequence that runs alone, and reaches `length` tokens.
  PerKind<int> PeakPages(int length, const MediaNeeds& media = {}) const;
  // The longest such sequence within the context that the budget holds.
  int LongestInBudget(const MediaNeeds& media = {}) const;

  // Returns how many tokens the request may generate. Throws a Refusal if it can never fit.
  int Admit(const Request& request, const MediaNeeds& media) const;
};

}  // namespace culet
