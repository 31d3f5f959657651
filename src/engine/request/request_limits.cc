#include "engine/request/request_limits.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include "base/error.h"
#include "base/memory.h"
#include "engine/request/refusal.h"
#include "text/chat/chat.h"

namespace culet {
namespace {

[[noreturn]] void RefuseLength(int64_t needed, int64_t limit, const std::string& message) {
  throw Refusal({.needed_tokens = needed, .limit_tokens = limit}, message);
}

// A frame's budget and sound's rate are fixed, and a picture's has a least.
bool HasLargePicture(const Request& request) {
  return std::ranges::any_of(request.media, [](const PlacedMedia& item) {
    return item.input->kind == MediaKind::kImage &&
           item.input->tokens > std::ranges::min(kImageBudgets);
  });
}

}  // namespace

PerKind<int> Limits::PeakPages(int length, const MediaNeeds& media) const {
  return geometry.PeakPages(length, std::max(chunk, media.longest_block));
}

int Limits::LongestInBudget(const MediaNeeds& media) const {
  int fits = 0;
  for (int too_long = context + 1; too_long - fits > 1;) {
    const int middle = fits + (too_long - fits) / 2;
    (budget.Holds(PeakPages(middle, media), media.bytes) ? fits : too_long) = middle;
  }
  return fits;
}

int Limits::Admit(const Request& request, const MediaNeeds& media) const {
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
  const int64_t total = prompt + output;
  const std::string asked =
      output == 0 ? fmt::format("the prompt has {} tokens", prompt)
                  : fmt::format("the prompt's {} tokens and {}{} of output make {}", prompt,
                                request.max_tokens ? "" : "at least ", output, total);
  if (total > context) {
    RefuseLength(total, context,
                 fmt::format("{}, but {} is {} tokens; shorten the prompt{}{}", asked,
                             context_is_the_models ? "the model's context" : "the context", context,
                             output > 1 ? " or lower " + Spell("max_tokens") : "",
                             context_is_the_models ? "" : ", or raise " + Spell("context")));
  }
  const int longest = LongestInBudget();
  // A GPU's pages are counted out at the start, whatever the host has.
  const PageBudget on_gpu = {.max_pages = budget.max_pages};
  if (!on_gpu.Holds(PeakPages(static_cast<int>(total)))) {
    RefuseLength(total, longest,
                 fmt::format("{}, but the KV cache on the GPU holds {} tokens; shorten the "
                             "request, or set {}, which moves layers to the CPU until it fits",
                             asked, longest, Spell("context")));
  }
  if (!on_gpu.Holds(PeakPages(static_cast<int>(prompt), media))) {
    RefuseLength(
        prompt, LongestInBudget(media),
        fmt::format("the KV cache on the GPU has no room for a picture of {} tokens; lower {}{}",
                    media.longest_block,
                    HasLargePicture(request) ? Spell("image_tokens") + " or " : "",
                    Spell("gpu_layers")));
  }
  if (total > longest) {
    RefuseLength(
        total, longest,
        fmt::format("{}, but the memory budget holds {} tokens: they need {} of KV cache, and {} "
                    "is left after weights and scratch; raise {} or shorten the request",
                    asked, longest, HumanBytes(budget.Bytes(PeakPages(static_cast<int>(total)))),
                    HumanBytes(budget.bytes), Spell("memory")));
  }
  if (const int beside_media = LongestInBudget(media); prompt > beside_media) {
    RefuseLength(prompt, beside_media,
                 fmt::format("the prompt has {} tokens, but the memory budget holds {} beside the "
                             "{} that its media need, with {} left after weights and scratch; "
                             "raise {}{} or shorten the request",
                             prompt, beside_media, HumanBytes(media.bytes),
                             HumanBytes(budget.bytes), Spell("memory"),
                             HasLargePicture(request) ? ", lower " + Spell("image_tokens") : ""));
  }
  return request.max_tokens.value_or(static_cast<int>(longest - prompt));
}

}  // namespace culet
