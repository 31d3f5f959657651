#include "engine/generation.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "engine/logprobs.h"

namespace culet {
namespace {

std::vector<TokenId> Joined(std::vector<TokenId> first, const std::vector<TokenId>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

Generation::Generation(Request request, int max_tokens, const Checkpoint& checkpoint,
                       const Tokenizer* tokenizer)
    : request_(std::move(request)),
      max_tokens_(max_tokens),
      first_wanted_(request_.on_prompt_logits
                        ? 0
                        : static_cast<int>(request_.prompt.size()) - (max_tokens > 0 ? 1 : 0)),
      softcap_(checkpoint.config.logit_softcap),
      tokens_(request_.prompt),
      stop_tokens_(Joined(checkpoint.generation.stop_ids,
                          tokenizer != nullptr ? StopTokens(*tokenizer) : std::vector<TokenId>())),
      sampler_(
          request_.sampling, checkpoint.generation, softcap_,
          Joined(checkpoint.generation.suppress_ids,
                 tokenizer != nullptr ? MediaMarkerTokens(*tokenizer) : std::vector<TokenId>())),
      stop_strings_(request_.stop) {
  reply_.prompt_tokens = static_cast<int>(tokens_.size());
  if (tokenizer != nullptr) {
    parser_.emplace(*tokenizer, tokens_, request_.raw);
  } else if (!request_.stop.empty()) {
    FailWrongCall("stop strings need a tokenizer, and {} has none", checkpoint.path.string());
  }
}

void Generation::Start(int cached_tokens) {
  reply_.cached_tokens = cached_tokens;
  started_ = Clock::now();
}

void Generation::CountDrafts(int drafted, int accepted) {
  reply_.drafted_tokens += drafted;
  reply_.accepted_tokens += accepted;
}

void Generation::Accept(int position, std::span<float> logits) {
  if (!AllFinite(logits)) {
    Fail("the logits after position {} are not finite; the checkpoint's weights may be damaged",
         position);
  }
  first_wanted_ = position + 1;
  const bool scores = request_.on_prompt_logits && position < prompt_length();
  const bool samples = max_tokens_ > 0 && position >= prompt_length() - 1;
  if (scores || request_.logprobs) Softcap(logits, softcap_, capped_);
  if (scores) request_.on_prompt_logits(position, capped_);
  if (!samples) return;

  const TokenId token = sampler_.Choose(logits, position);
  if (request_.logprobs) {
    reply_.logprobs.push_back(static_cast<float>(capped_[token] - LogSumExp(capped_)));
  }
  Append(token);
}

void Generation::Advance(int computed) {
  if (computed > prompt_length()) return;
  if (reply_.tokens.empty()) {
    reply_.prompt_seconds = std::chrono::duration<double>(Clock::now() - started_).count();
  }
  if (request_.on_prompt_progress) request_.on_prompt_progress(computed, prompt_length());
  if (computed == prompt_length() && max_tokens_ == 0) Finish(FinishReason::kLength);
}

void Generation::Append(TokenId token) {
  const double seconds = std::chrono::duration<double>(Clock::now() - started_).count();
  if (reply_.tokens.empty()) reply_.prompt_seconds = seconds;
  reply_.decode_seconds = seconds - reply_.prompt_seconds;
  tokens_.push_back(token);
  reply_.tokens.push_back(token);

  const bool is_stop_token = std::ranges::find(stop_tokens_, token) != stop_tokens_.end();
  Show(parser_ && !is_stop_token ? parser_->Push(token) : ReplyParser::Output{}, false);
  if ((is_stop_token && !request_.ignore_eos) || stop_strings_.stopped()) {
    Finish(FinishReason::kStop);
  } else if (std::ssize(reply_.tokens) == max_tokens_) {
    Finish(FinishReason::kLength);
  } else if (!request_.ignore_eos && loop_guard_.IsLooping(reply_.tokens)) {
    Finish(FinishReason::kLoop);
  }
}

void Generation::Show(const ReplyParser::Output& output, bool is_last) {
  std::string text = stop_strings_.Push(output.text);
  if (is_last) text += stop_strings_.Finish();
  reply_.text += text;
  reply_.reasoning += output.reasoning;
  if (is_last && text.empty() && output.reasoning.empty()) return;
  if (request_.on_delta) request_.on_delta({output.reasoning, text});
}

void Generation::Finish(FinishReason reason) {
  finished_ = true;
  reply_.finish_reason = reason;
  if (!parser_) return;
  if (!stop_strings_.stopped()) Show(parser_->Finish(), true);
  for (const ParsedCall& call : parser_->calls()) {
    reply_.tool_calls.push_back({call.name, call.arguments});
  }
  if (reason == FinishReason::kStop && !reply_.tool_calls.empty()) {
    reply_.finish_reason = FinishReason::kToolCalls;
  }
}

void Generation::Abandon(std::string error) {
  finished_ = true;
  reply_.finish_reason = FinishReason::kError;
  reply_.error = std::move(error);
}

}  // namespace culet
