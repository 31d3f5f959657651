#include "cli/run/prompt_logits.h"

#include "base/error.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/terminal.h"

namespace culet {

void VisitPromptLogits(Engine& engine, const std::vector<TokenId>& ids, bool show_progress,
                       const LogitsVisitor& visit, const std::vector<PlacedMedia>& media) {
  ProgressBar bar(ProgressBar::Unit::kTokens);
  const auto should_stop = [] { return Interrupted() || OutputEnded(); };
  const auto on_logits = [&](int position, std::span<const float> logits) {
    if (should_stop()) return;
    visit(position, logits);
    if (show_progress) bar.Update("scoring", position + 1, ids.size());
  };
  engine.Run({.prompt = ids,
              .media = media,
              .max_tokens = 0,
              .on_prompt_logits = on_logits,
              .is_cancelled = should_stop});
  if (Interrupted()) Fail("interrupted");
}

}  // namespace culet
