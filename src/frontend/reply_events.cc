#include "frontend/reply_events.h"

#include <algorithm>
#include <utility>

namespace culet {

std::vector<Submission> MakeChoices(std::span<const Request> prompts, int choices,
                                    const std::function<bool()>& is_cancelled,
                                    const std::function<void(ReplyEvent)>& on_event) {
  std::vector<Submission> submissions;
  for (int choice = 0; choice < std::ssize(prompts) * choices; ++choice) {
    Request request = prompts[choice / choices];
    if (request.sampling.seed) *request.sampling.seed += choice % choices;
    request.is_cancelled = is_cancelled;
    request.on_delta = [=](const Delta& delta) { on_event({choice, delta}); };
    submissions.push_back(
        {std::move(request), [=](Reply reply) { on_event({choice, std::move(reply)}); }});
  }
  return submissions;
}

Usage AddUp(std::span<const Reply> replies, size_t choices_per_prompt) {
  Usage usage;
  for (size_t first = 0; first < replies.size(); first += choices_per_prompt) {
    // Whichever choice computed the prompt, the others then found it cached.
    int cached = replies[first].cached_tokens;
    for (const Reply& reply : replies.subspan(first, choices_per_prompt)) {
      cached = std::min(cached, reply.cached_tokens);
      usage.completion_tokens += std::ssize(reply.tokens);
      usage.reasoning_tokens += reply.reasoning_tokens;
      usage.drafted_tokens += reply.drafted_tokens;
      usage.accepted_tokens += reply.accepted_tokens;
    }
    usage.prompt_tokens += replies[first].prompt_tokens;
    usage.cached_tokens += cached;
  }
  return usage;
}

}  // namespace culet
