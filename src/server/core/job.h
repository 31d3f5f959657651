// Generation in no protocol's terms. An adapter reads its body into a Job and supplies a
// ReplyWriter; preparing, queueing, cancelling and counting are the same for all.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/request/request.h"
#include "server/core/call.h"

namespace culet::server {

// Of all of a job's choices. A prompt counts once, however many choices share it.
struct Usage {
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;
  int64_t completion_tokens = 0;
  int64_t reasoning_tokens = 0;
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;
};

// Its functions are called one at a time, and never on the engine's thread. Those for a stream
// return events, or nothing.
class ReplyWriter {
 public:
  virtual ~ReplyWriter() = default;

  virtual std::string StartEvents() = 0;
  virtual std::string DeltaEvents(int choice, const Delta& delta) = 0;
  virtual std::string ChoiceEndEvents(int choice, const Reply& reply) = 0;
  virtual std::string EndEvents(const Usage& usage) = 0;

  virtual std::string WholeBody(std::span<const Reply> replies, const Usage& usage) = 0;
};

struct Order {
  std::vector<Request> prompts;  // With no callbacks.
  int choices_per_prompt = 1;
  bool stream = false;
  std::string prompt_field;  // For errors.
  std::unique_ptr<ReplyWriter> writer;
};

// From a task of `call`: builds the prompt, and goes on with `next` in that task or a later one.
// Errors that name no field of their own name `field`.
void PreparePrompt(const std::shared_ptr<ApiCall>& call, ChatRequest chat, const char* field,
                   std::function<void(PreparedPrompt)> next);

// From a task of `call`. Throws if the job is refused.
void StartJob(const std::shared_ptr<ApiCall>& call, Order job);

// Counts a reply. If it is no answer, fails the call and returns false.
bool AcceptReply(ApiCall& call, const Reply& reply);

}  // namespace culet::server
