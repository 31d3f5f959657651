// One request's way from logits to a reply. It knows nothing of steps, pages or other requests.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "engine/loop_guard.h"
#include "engine/request.h"
#include "engine/sampler.h"
#include "text/reply_parser.h"
#include "text/stop_strings.h"

namespace culet {

class Generation {
 public:
  // `tokenizer` may be null. Throws for options out of range.
  Generation(Request request, int max_tokens, const Checkpoint& checkpoint,
             const Tokenizer* tokenizer);

  const Request& request() const { return request_; }
  // The prompt, then the output.
  std::span<const TokenId> tokens() const { return tokens_; }
  int prompt_length() const { return reply_.prompt_tokens; }
  // The most tokens that will ever be computed: the last of the output never is.
  int max_computed() const { return prompt_length() + std::max(max_tokens_ - 1, 0); }
  bool finished() const { return finished_; }

  void Start(int cached_tokens);
  // The first position whose logits are wanted and have not been taken yet. Earlier ones can come
  // from a cache, or be computed again after a pre-emption, with no effect on the reply.
  int first_wanted() const { return first_wanted_; }
  bool WantsLogitsAt(int position) const { return position >= first_wanted_; }
  // Takes the uncapped logits that follow `position`, and may overwrite them. Positions come in
  // order, and none once finished(). From the prompt's last on, each appends one token to tokens().
  void Accept(int position, std::span<float> logits);
  // Says that the first `computed` tokens are done, after their logits.
  void Advance(int computed);

  void CountDrafts(int drafted, int accepted);

  void Finish(FinishReason reason);
  void Abandon(std::string error);
  Reply TakeReply() { return std::move(reply_); }

 private:
  using Clock = std::chrono::steady_clock;

  void Append(TokenId token);
  void Show(const ReplyParser::Output& output, bool is_last);

  Request request_;
  int max_tokens_;
  int first_wanted_;
  float softcap_;
  std::vector<TokenId> tokens_;
  std::vector<TokenId> stop_tokens_;
  Sampler sampler_;
  LoopGuard loop_guard_;
  std::optional<ReplyParser> parser_;
  StopStrings stop_strings_;
  std::vector<float> capped_;
  Reply reply_;
  bool finished_ = false;
  Clock::time_point started_;
};

}  // namespace culet
