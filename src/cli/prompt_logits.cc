#include "cli/prompt_logits.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "cli/interrupt.h"
#include "cli/progress.h"
#include "cli/terminal.h"

namespace culet {

void VisitPromptLogits(Engine& engine, const std::vector<TokenId>& ids, bool show_progress,
                       const LogitsVisitor& visit) {
  ProgressBar bar(ProgressBar::Unit::kTokens);
  std::optional<int> damaged_position;
  Request request = {.prompt = ids, .max_tokens = 0};
  const auto should_stop = [&] { return damaged_position || Interrupted() || OutputEnded(); };
  request.is_cancelled = should_stop;
  request.on_prompt_logits = [&](int position, std::span<const float> logits) {
    if (should_stop()) return;
    if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
      damaged_position = position;
      return;
    }
    visit(position, logits);
    if (show_progress) bar.Update("scoring", position + 1, ids.size());
  };
  const Reply reply = engine.Run(std::move(request));
  if (reply.finish_reason == FinishReason::kError) Fail("{}", reply.error);
  if (damaged_position) {
    Fail("the logits at position {} are NaN or infinite; the model's weights may be damaged",
         *damaged_position);
  }
  if (Interrupted()) Fail("interrupted");
}

}  // namespace culet
