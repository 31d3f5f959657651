#include "api/views.h"

#include <cmath>

namespace culet::api {
namespace {

culet_text TextOf(const std::string& text) { return {text.c_str(), text.size()}; }

}  // namespace

void OutputView::Clear() {
  calls_.clear();
  tokens_.clear();
  alternatives_.clear();
}

void OutputView::AddToken(TokenId id, float logprob, std::span<const TokenLogprob> top) {
  std::vector<culet_alternative>& listed = alternatives_.emplace_back();
  for (const TokenLogprob& entry : top) {
    listed.push_back({entry.id, static_cast<float>(entry.logprob)});
  }
  tokens_.push_back({id, logprob, listed.data(), listed.size()});
}

const culet_delta* OutputView::Show(const Delta& delta, bool scored) {
  Clear();
  for (const ToolCallDelta& call : delta.calls) {
    calls_.push_back({call.index, 0, TextOf(call.name), TextOf(call.arguments)});
  }
  if (delta.token) AddToken(delta.token->id, scored ? delta.token->logprob : NAN, delta.token->top);
  delta_ = {.text = TextOf(delta.text),
            .reasoning = TextOf(delta.reasoning),
            .tool_calls = calls_.data(),
            .tool_call_count = calls_.size(),
            .token = delta.token ? tokens_.data() : nullptr};
  return &delta_;
}

const culet_reply* OutputView::Show(const Reply& reply, bool scored) {
  Clear();
  for (const ToolCallText& call : reply.tool_calls) {
    calls_.push_back({static_cast<int32_t>(calls_.size()), call.complete ? 1 : 0, TextOf(call.name),
                      TextOf(call.arguments)});
  }
  for (size_t i = 0; i < reply.tokens.size(); ++i) {
    std::span<const TokenLogprob> top;
    if (i < reply.top_logprobs.size()) top = reply.top_logprobs[i];
    AddToken(reply.tokens[i], scored ? reply.logprobs.at(i) : NAN, top);
  }
  finish_reason_ = FinishReasonName(reply.finish_reason);
  reply_ = {.text = TextOf(reply.text),
            .reasoning = TextOf(reply.reasoning),
            .tool_calls = calls_.data(),
            .tool_call_count = calls_.size(),
            .tokens = tokens_.data(),
            .token_count = tokens_.size(),
            .finish_reason = finish_reason_.c_str(),
            .problem = TextOf(reply.error),
            .prompt_tokens = reply.prompt_tokens,
            .cached_tokens = reply.cached_tokens,
            .prompt_seconds = reply.prompt_seconds,
            .decode_seconds = reply.decode_seconds};
  return &reply_;
}

}  // namespace culet::api
