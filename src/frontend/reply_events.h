// The replies to one request as one stream of events, which each front end puts in its own words.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <variant>
#include <vector>

#include "engine/service.h"

namespace culet {

// Each choice has its deltas and then, however it ends, its reply.
struct ReplyEvent {
  int choice = 0;
  std::variant<Delta, Reply> news;
};

// `choices` for each of the prompts, numbered through. Both callbacks run on the engine's thread,
// and hold up its next step.
std::vector<Submission> MakeChoices(std::span<const Request> prompts, int choices,
                                    const std::function<bool()>& is_cancelled,
                                    const std::function<void(ReplyEvent)>& on_event);

// Of all the choices. A prompt counts once, however many share it.
struct Usage {
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;
  int64_t completion_tokens = 0;
  int64_t reasoning_tokens = 0;
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;
};

Usage AddUp(std::span<const Reply> replies, size_t choices_per_prompt);

}  // namespace culet
