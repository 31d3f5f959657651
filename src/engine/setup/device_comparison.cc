#include "engine/setup/device_comparison.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "backend/logits.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "engine/request/logprobs.h"

namespace culet {
namespace {

enum ExerciseStage : uint8_t { kPromptStage, kDecodeStage, kBatchStage };
constexpr const char* kStageNames[] = {"prompt", "decode", "batch"};

constexpr int kExercisedSequences = 2;
constexpr int kLeastExercised = 64;  // Tokens.
constexpr int kStepsOfAStage = 12;   // Of the decode stage, and of the batch's.
constexpr int kSecondPrompt = 24;    // The rows with which the second sequence joins.
constexpr int kPromptAnswers = 48;   // About.

constexpr double kLeastGate = 0.015;
// A device rounds in other places than the CPU does, but by about as much.
constexpr double kGateOverCpu = 3;

Divergence DivergenceIn(int stage, const Exercise::Answers& from, const Exercise::Answers& other) {
  const auto best = [](const std::vector<float>& logits) {
    return std::ranges::max_element(logits) - logits.begin();
  };
  Divergence total;
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i].stage != stage) continue;
    const double kl = KlDivergence(from[i].logits, other.at(i).logits);
    ++total.rows;
    total.mean_kl += kl;
    total.largest_kl = std::max(total.largest_kl, kl);
    total.top1_agreement += best(from[i].logits) == best(other[i].logits) ? 1 : 0;
  }
  total.mean_kl /= total.rows;
  total.top1_agreement /= total.rows;
  return total;
}

}  // namespace

double KlDivergence(std::span<const float> from, std::span<const float> other) {
  if (!AllFinite(from) || !AllFinite(other)) return std::numeric_limits<double>::infinity();
  const double from_total = LogSumExp(from);
  const double other_total = LogSumExp(other);
  double sum = 0;
  for (size_t id = 0; id < from.size(); ++id) {
    const double logprob = from[id] - from_total;
    sum += std::exp(logprob) * (logprob - (other[id] - other_total));
  }
  return std::max(sum, 0.0);
}

Exercise::Exercise(const ModelConfig& config, std::vector<TokenId> tokens, int chunk)
    : chunk_(chunk),
      window_(config.window),
      softcap_(config.logit_softcap),
      tokens_(std::move(tokens)) {
  if (length() < kLeastExercised || chunk < kExercisedSequences) {
    FailWrongCall(
        "comparing devices takes a context of {} and a chunk of {} or more, not {} and {}",
        kLeastExercised, kExercisedSequences, length(), chunk);
  }
}

PerKind<int> Exercise::FirstSequencesPages() const {
  const int all = DivideUp(length(), kPagePositions);
  return {std::min(all, DivideUp(window_ + chunk_, kPagePositions) + 1), all};
}

BackendOptions Exercise::Sized(BackendOptions options) const {
  options.max_rows = chunk_;
  options.max_wanted = kMostWanted;
  options.max_positions = length();
  options.max_sequences = kExercisedSequences;
  options.window = window_;
  return options;
}

Exercise::Answers Exercise::Run(Backend& backend,
                                const std::function<void(int, int)>& on_step) const {
  static_assert(kSecondPrompt + kStepsOfAStage <= std::min(kPagePositions, kLeastExercised));
  // The second sequence has page 0. The first has the rest backwards, and uses sliding ones again.
  const PerKind<int> pages = FirstSequencesPages();
  backend.Load({pages.sliding + 1, pages.global + 1});
  std::array<PerKind<std::vector<PageId>>, kExercisedSequences> tables;
  for (const KvKind kind : kKvKinds) {
    for (PageId page = 0; page <= pages[kind]; ++page) backend.ProvidePage(kind, page);
    for (int i = 0; i < pages.global; ++i) tables[0][kind].push_back(pages[kind] - i % pages[kind]);
    tables[1][kind].push_back(0);
  }

  Answers answers;
  std::array<int, kExercisedSequences> lengths = {};
  // Of each sequence's rows, the last is wanted, and every `stride`th before it.
  const auto run = [&](int stage, std::array<int, kExercisedSequences> counts, int stride) {
    Step step;
    for (int sequence = 0; sequence < kExercisedSequences && counts[sequence] > 0; ++sequence) {
      for (int left = counts[sequence] - 1; left >= 0; --left) {
        const int end = ++lengths[sequence];
        if (left % stride == 0) step.wanted.push_back(static_cast<int>(step.rows.size()));
        step.rows.push_back(
            {tokens_[end - 1], end - 1, sequence, {{std::max(end - window_, 0), end}, {0, end}}});
      }
      step.page_tables.push_back({tables[sequence].sliding, tables[sequence].global});
    }
    backend.Run(step);
    for (int row = 0; row < std::ssize(step.wanted); ++row) {
      Softcap(backend.Output(row), softcap_, answers.emplace_back(Answer{stage}).logits);
    }
    if (on_step) on_step(lengths[0], length());
  };

  const int prompt = length() - 2 * kStepsOfAStage;
  const int stride =
      std::max(DivideUp(std::min(prompt, chunk_), kMostWanted), prompt / kPromptAnswers);
  while (lengths[0] < prompt) run(kPromptStage, {std::min(chunk_, prompt - lengths[0])}, stride);
  for (int i = 0; i < kStepsOfAStage; ++i) run(kDecodeStage, {1}, 1);
  for (int i = 0; i < kStepsOfAStage; ++i) {
    run(kBatchStage, {1, i == 0 ? std::min(kSecondPrompt, chunk_ - 1) : 1}, kSecondPrompt);
  }
  return answers;
}

std::vector<StageVerdict> Judge(const Exercise::Answers& exact, const Exercise::Answers& cpu,
                                const Exercise::Answers& device) {
  std::vector<StageVerdict> verdicts;
  // One row can dominate a mean, so the gate comes from the CPU's worst stage.
  double noise = 0;
  for (int stage = 0; stage < std::ssize(kStageNames); ++stage) {
    verdicts.push_back(
        {kStageNames[stage], DivergenceIn(stage, exact, device), DivergenceIn(stage, exact, cpu)});
    noise = std::max(noise, verdicts.back().cpu.mean_kl);
  }
  if (std::isinf(noise)) Fail("the model's logits are not finite even on the CPU");
  for (StageVerdict& verdict : verdicts) verdict.gate = std::max(kLeastGate, kGateOverCpu * noise);
  return verdicts;
}

}  // namespace culet
