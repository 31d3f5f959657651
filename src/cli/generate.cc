#include "base/json.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/draft_choice.h"
#include "cli/interrupt.h"
#include "cli/prompt.h"
#include "cli/reply.h"
#include "cli/terminal.h"

namespace culet {
namespace {

Json ToJson(const Reply& reply, bool with_logprobs, const AttentionCounters& attention) {
  Json calls = Json::array();
  for (const ToolCallText& call : reply.tool_calls) {
    calls.push_back({{"name", call.name}, {"arguments", ParseJson(call.arguments, call.name)}});
  }
  return {{"text", reply.text},
          {"reasoning", reply.reasoning},
          {"tool_calls", calls},
          {"tokens", reply.tokens},
          {"logprobs", with_logprobs ? Json(reply.logprobs) : Json::array()},
          {"prompt_tokens", reply.prompt_tokens},
          {"finish_reason", FinishReasonName(reply.finish_reason)},
          {"prompt_seconds", reply.prompt_seconds},
          {"decode_seconds", reply.decode_seconds},
          {"counters",
           {{"split_attention_dispatches", attention.split_dispatches},
            {"split_attention_fallbacks", attention.split_fallbacks},
            {"drafted_tokens", reply.drafted_tokens},
            {"accepted_tokens", reply.accepted_tokens}}}};
}

}  // namespace

int RunGenerate(const Arguments& arguments) {
  SamplingArguments sampling = arguments.sampling;
  const Prompt prompt = ReadPrompt(arguments.prompt, &sampling);
  if (sampling.logprobs && !arguments.json) Warn("the request's logprobs appear only with --json");
  const OpenedModel model(OpenToRun(arguments));
  Request request =
      MakeRequest(EncodePrompt(prompt, model, OptionsToRun(model, arguments.engine)), sampling);
  request.raw = arguments.prompt.raw;
  if (arguments.draft_width) request.draft_width = arguments.draft_width;
  Engine engine(model.checkpoint, model.tokenizer, WithDrafting(arguments, *model.checkpoint));

  const InterruptScope interrupt;
  const Reply reply = RunAndShow(engine, std::move(request),
                                 arguments.json ? ReplyDisplay::kHidden : ReplyDisplay::kStreamed);
  if (arguments.json) {
    Print("{}\n", DumpJson(ToJson(reply, sampling.logprobs, engine.attention_counters())));
  } else if (!model.tokenizer) {
    Notice("the model has no tokenizer, so its reply is printed as token ids");
    Print("{}\n", DumpJson(reply.tokens));
  } else if (reply.finish_reason == FinishReason::kStop && IsBlank(reply.text)) {
    Notice("the reply ended before it held any text");
  }
  return Interrupted() ? kExitInterrupted : kExitSuccess;
}

}  // namespace culet
