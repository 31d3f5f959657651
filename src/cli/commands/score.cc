#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <iterator>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/run/prompt.h"
#include "cli/run/prompt_logits.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/terminal.h"
#include "cli/terminal/token_label.h"
#include "engine/request/logprobs.h"

namespace culet {
namespace {

// Rows are written as they come: all of them together can be gigabytes. "{}" prints the fewest
// digits that tell a double from every other, so equal text means equal bits.
void PrintJsonRow(int position, const std::vector<TokenId>& ids,
                  const std::vector<TokenLogprob>& top) {
  std::string row =
      position == 0 ? fmt::format(R"({{"ids":[{}],"top":[[)", fmt::join(ids, ",")) : ",[";
  for (const TokenLogprob& entry : top) {
    fmt::format_to(std::back_inserter(row), "[{},{}],", entry.id, entry.logprob);
  }
  row.back() = ']';
  Write(Stream::kOutput, row);
}

void PrintTextRow(int position, TokenId token, const std::vector<TokenLogprob>& top,
                  const Tokenizer* tokenizer) {
  std::string row = fmt::format("{}\t{}", position, TokenLabel(tokenizer, token));
  for (const TokenLogprob& entry : top) {
    fmt::format_to(std::back_inserter(row), "\t{} {}", TokenLabel(tokenizer, entry.id),
                   entry.logprob);
  }
  Print("{}\n", row);
}

// A slot's id stands for soft tokens, which the model does not predict.
std::vector<double> WithoutSlots(const std::vector<double>& logprobs,
                                 const std::vector<PlacedMedia>& media) {
  std::vector<double> kept;
  auto from = logprobs.begin();
  for (const PlacedMedia& item : media) {
    kept.insert(kept.end(), from, logprobs.begin() + item.position - 1);
    from = logprobs.begin() + item.end() - 1;
  }
  kept.insert(kept.end(), from, logprobs.end());
  return kept;
}

void ShowPerplexity(const std::vector<double>& logprobs) {
  if (logprobs.empty()) return;
  double sum = 0;
  for (const double logprob : logprobs) sum += logprob;
  WriteFaint(Stream::kError,
             fmt::format("[perplexity {:.4f} over {} tokens]",
                         std::exp(-sum / static_cast<double>(logprobs.size())), logprobs.size()));
  Write(Stream::kError, "\n");
}

}  // namespace

int RunScore(const Arguments& arguments) {
  Prompt prompt = ReadPrompt(arguments.prompt);
  const OpenedModel model = OpenModel(arguments.model);
  const int vocab_size = model.checkpoint->config.vocab_size;
  if (arguments.top > vocab_size) {
    Fail("--top is {}, but the model has only {} tokens", arguments.top, vocab_size);
  }
  const PreparedPrompt prepared =
      BuildPrompt(std::move(prompt), model, OptionsToRun(model, arguments.model.engine));
  const std::vector<TokenId>& ids = prepared.ids;
  Engine engine(model.checkpoint, model.tokenizer, arguments.model.engine);

  std::vector<double> logprobs;  // Of each id but the first.
  const auto print_row = [&](int position, std::span<const float> logits) {
    const std::vector<TokenLogprob> top = TopLogprobs(logits, arguments.top);
    if (position + 1 < std::ssize(ids)) {
      const double log_sum = logits[top[0].id] - top[0].logprob;
      logprobs.push_back(logits[ids[position + 1]] - log_sum);
    }
    if (arguments.json) {
      PrintJsonRow(position, ids, top);
    } else {
      PrintTextRow(position, ids[position], top, model.tokenizer.get());
    }
  };
  const InterruptScope interrupt;
  VisitPromptLogits(engine, ids, /*show_progress=*/!IsTerminal(Stream::kOutput), print_row,
                    prepared.media);
  if (arguments.json) Print("],\"logprobs\":[{}]}}\n", fmt::join(logprobs, ","));
  if (!OutputEnded()) ShowPerplexity(WithoutSlots(logprobs, prepared.media));
  return kExitSuccess;
}

}  // namespace culet
