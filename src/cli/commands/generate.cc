#include "base/json.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/run/prompt.h"
#include "cli/run/reply.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/terminal.h"

namespace culet {
namespace {

Json ToJson(const Reply& reply, const AttentionCounters& attention) {
  Json calls = Json::array();
  for (const ToolCallText& call : reply.tool_calls) {
    if (!call.complete) continue;  // It is in the text.
    calls.push_back({{"name", call.name}, {"arguments", ParseJson(call.arguments, call.name)}});
  }
  Json alternatives = Json::array();
  for (const std::vector<TokenLogprob>& top : reply.top_logprobs) {
    Json& pairs = alternatives.emplace_back(Json::array());
    for (const auto& [id, logprob] : top) pairs.push_back(Json::array({id, logprob}));
  }
  return {{"text", reply.text},
          {"reasoning", reply.reasoning},
          {"tool_calls", calls},
          {"tokens", reply.tokens},
          {"logprobs", reply.logprobs},
          {"top_logprobs", alternatives},
          {"prompt_tokens", reply.prompt_tokens},
          {"finish_reason", FinishReasonName(reply.finish_reason)},
          {"finish_message", reply.error.empty() ? Json() : Json(reply.error)},
          {"prompt_seconds", reply.prompt_seconds},
          {"decode_seconds", reply.decode_seconds},
          {"counters",
           {{"split_attention_dispatches", attention.split_dispatches},
            {"split_attention_fallbacks", attention.split_fallbacks},
            {"split_attention_fallback_reason",
             attention.split_fallbacks == 0 ? Json() : Json(attention.fallback_reason)},
            {"drafted_tokens", reply.drafted_tokens},
            {"accepted_tokens", reply.accepted_tokens}}}};
}

}  // namespace

int RunGenerate(const Arguments& arguments) {
  Prompt prompt = ReadPrompt(arguments.prompt, /*max_choices=*/1);
  if (prompt.conversation.request.logprobs && !arguments.json) {
    Warn("the request's logprobs appear only with --json");
  }
  const bool is_chat = !prompt.conversation.chat.messages.empty();
  const OpenedModel model = OpenModel(arguments.model);
  Request request =
      PrepareRequest(std::move(prompt), model, OptionsToRun(model, arguments.model.engine));
  if (arguments.model.draft_width) request.draft_width = arguments.model.draft_width;
  Engine engine(model.checkpoint, model.tokenizer,
                WithDrafting(arguments.model, *model.checkpoint));

  if (is_chat) FitOutputLimit(engine.footprint().MaxLength(), request);
  const InterruptScope interrupt;
  const Reply reply = RunAndShow(engine, std::move(request),
                                 arguments.json ? ReplyDisplay::kHidden : ReplyDisplay::kStreamed);
  if (arguments.json) {
    Print("{}\n", DumpJson(ToJson(reply, engine.attention_counters())));
  } else if (!model.tokenizer) {
    Notice("the model has no tokenizer, so its reply is printed as token ids");
    Print("{}\n", DumpJson(reply.tokens));
  } else if (reply.finish_reason == FinishReason::kStop && IsBlank(reply.text)) {
    Notice("the reply ended before it held any text");
  }
  return Interrupted() ? kExitInterrupted : kExitSuccess;
}

}  // namespace culet
