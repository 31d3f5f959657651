// What the engine is asked, and what it answers.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace culet {

class Conversation;

// Unset fields take the checkpoint's defaults.
struct SamplingOptions {
  std::optional<float> temperature;  // 0: greedy.
  std::optional<int> top_k;          // 0: no limit.
  std::optional<float> top_p;
  float min_p = 0;
  std::optional<uint64_t> seed;  // Unset: random.
};

enum class FinishReason : uint8_t {
  kStop,       // A stop token or stop string.
  kLength,     // max_tokens, the context or the memory budget.
  kToolCalls,  // The model waits for tool results.
  kLoop,       // The loop guard saw one short cycle repeat without end.
  kCancelled,
  kError,
};

// "stop", "length", "tool_calls", "loop", "cancelled", "error".
std::string_view FinishReasonName(FinishReason reason);

// What one token added. Both texts are valid UTF-8, and may be empty.
struct Delta {
  std::string_view reasoning;
  std::string_view text;
};

struct Request {
  std::vector<TokenId> prompt;
  SamplingOptions sampling;
  // Unset: until the context or the memory budget ends. 0: only run the prompt.
  std::optional<int> max_tokens;
  std::vector<std::string> stop;  // Ends the answer, and is left out of it.
  bool ignore_eos = false;        // Also turns the loop guard off.
  bool logprobs = false;
  bool raw = false;  // The output is plain text: no reasoning or tool calls are parsed out.

  // Keeps the KV cache from one request to the next; see Engine::NewConversation().
  std::shared_ptr<Conversation> conversation;

  // Called once for each generated token, and perhaps once more with text that was held back.
  std::function<void(const Delta&)> on_delta;
  // Called after each step that advanced the prompt.
  std::function<void(int computed, int total)> on_prompt_progress;
  // If set, called for every prompt position in order with the next token's capped logits.
  std::function<void(int position, std::span<const float> logits)> on_prompt_logits;
  // Polled before each step.
  std::function<bool()> is_cancelled;
};

struct ToolCallText {
  std::string name;
  std::string arguments;  // A JSON object.
};

struct Reply {
  std::string text;
  std::string reasoning;
  std::vector<ToolCallText> tool_calls;
  std::vector<TokenId> tokens;  // All that were generated, a final stop token included.
  std::vector<float> logprobs;  // Of each of `tokens`, before temperature and suppression.
  FinishReason finish_reason = FinishReason::kStop;
  std::string error;  // With kError.
  int prompt_tokens = 0;
  int cached_tokens = 0;      // Of the prompt, taken from the conversation.
  double prompt_seconds = 0;  // From the request's first step to its first token.
  double decode_seconds = 0;  // From the first token to the last.
};

}  // namespace culet
