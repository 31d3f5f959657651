#include "engine/request_limits.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/memory.h"
#include "cache/sequence_cache.h"

namespace culet {

size_t Limits::KvBytes(int length, int restore_points) const {
  const PerKind<int> pages = PeakPages(length, window, chunk, restore_points);
  return pages.sliding * page_bytes.sliding + pages.global * page_bytes.global;
}

int Limits::LongestInBudget(int restore_points) const {
  int fits = 0;
  for (int too_long = context + 1; too_long - fits > 1;) {
    const int middle = fits + (too_long - fits) / 2;
    (KvBytes(middle, restore_points) <= kv_budget_bytes ? fits : too_long) = middle;
  }
  return fits;
}

int Limits::Admit(const Request& request) const {
  if (request.prompt.empty()) FailWrongCall("the prompt is empty: it needs at least one token");
  if (request.max_tokens.value_or(0) < 0) {
    FailWrongCall("max tokens must be 0 or more, but is {}", *request.max_tokens);
  }
  const auto stray = std::ranges::find_if(
      request.prompt, [this](TokenId token) { return token < 0 || token >= vocab_size; });
  if (stray != request.prompt.end()) {
    Fail("token id {} at position {} is outside the model's {} embeddings (ids 0 to {})", *stray,
         stray - request.prompt.begin(), vocab_size, vocab_size - 1);
  }

  const int64_t prompt = std::ssize(request.prompt);
  const int64_t output = request.max_tokens.value_or(1);
  const std::string asked =
      output == 0 ? fmt::format("the prompt has {} tokens", prompt)
                  : fmt::format("the prompt's {} tokens and {}{} of output make {}", prompt,
                                request.max_tokens ? "" : "at least ", output, prompt + output);
  if (prompt + output > context) {
    Fail("{}, but {} is {} tokens; shorten the prompt{}{}", asked,
         context_is_the_models ? "the model's context" : "the context", context,
         output > 1 ? " or lower --max-tokens" : "",
         context_is_the_models ? "" : ", or raise --context");
  }
  const int longest = LongestInBudget();
  if (prompt + output > longest) {
    Fail(
        "{}, but the memory budget holds {} tokens: they need {} of KV cache, and {} is left "
        "after weights and scratch; raise --memory or shorten the request",
        asked, longest, HumanBytes(KvBytes(static_cast<int>(prompt + output))),
        HumanBytes(kv_budget_bytes));
  }
  if (request.max_tokens) return *request.max_tokens;

  // An open-ended reply leaves room for its conversation's restore points, unless that would cut
  // an ordinary answer short.
  constexpr int64_t kAmpleOutput = 4096;
  const int64_t wanted = std::min(kAmpleOutput, DivideUp(longest - prompt, 2));
  int restore_points = request.conversation != nullptr ? kMaxRestorePoints : 0;
  while (LongestInBudget(restore_points) - prompt < wanted) --restore_points;
  return static_cast<int>(LongestInBudget(restore_points) - prompt);
}

}  // namespace culet
