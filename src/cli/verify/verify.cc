#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/run/prompt_logits.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/terminal.h"
#include "cli/verify/agreement.h"
#include "cli/verify/reference_record.h"
#include "cli/verify/verify_device.h"
#include "frontend/open_model.h"

namespace culet {
namespace {

constexpr double kScaleTolerance = 1e-6;  // Relative: the record may hold the root in float64.

struct Verdict {
  const ReferenceCase* entry = nullptr;
  Precision precision = Precision::kFast;
  Agreement agreement;
  Gates gates;
  std::vector<std::string> failures;
};

void CheckIds(const ReferenceCase& entry, int vocab_size) {
  TokenId largest = std::ranges::max(entry.ids);
  for (const auto& row : entry.top) {
    for (const TokenLogprob& token : row) largest = std::max(largest, token.id);
  }
  if (largest >= vocab_size) {
    Fail(
        "the case {} holds the token id {}, but the model has only {} tokens; the record is of "
        "another model",
        entry.name, largest, vocab_size);
  }
}

// These name a cause, which a missed gate cannot.
void CheckRecordFits(const ReferenceRecord& record, const ModelConfig& config) {
  if (std::abs(record.embedding_scale / config.embedding_scale - 1) > kScaleTolerance) {
    Fail(
        "the embedding scale is {} here, but {} in the record; make the record from this very "
        "checkpoint with tools/record_reference.py",
        config.embedding_scale, record.embedding_scale);
  }
  if (record.sliding_window != config.window) {
    Fail("the sliding window is {} here, but {} in the record, which is of another model",
         config.window, record.sliding_window);
  }
  int64_t longest = 0;
  for (const ReferenceCase& entry : record.cases) {
    CheckIds(entry, config.vocab_size);
    longest = std::max<int64_t>(longest, std::ssize(entry.ids));
  }
  if (longest <= config.window) {
    Notice("the longest case has {} tokens, so none tests what lies beyond the window of {}",
           longest, config.window);
  }
}

// GPUs that run through ggml round at either precision.
bool RoundsActivations(const Checkpoint& checkpoint, const EngineOptions& options) {
  if (options.precision != Precision::kExact) return true;
  const auto gpu = EstimateFootprint(checkpoint, options).gpu;
  return gpu && !gpu->device.has_own_kernels;
}

// The rounding of `fast` hides a small fault, so `exact` goes first where its gates are narrower.
std::vector<EngineOptions> RunsToJudge(const Checkpoint& checkpoint, const ReferenceRecord& record,
                                       const EngineOptions& asked) {
  if (asked.precision == Precision::kExact) return {asked};
  EngineOptions exact = asked;
  exact.precision = Precision::kExact;
  exact.kv_bits = 0;
  const auto is_narrower = [&](const ReferenceCase& entry) {
    return GatesFor(record, entry, /*we_round=*/false).largest_difference <
           GatesFor(record, entry, /*we_round=*/true).largest_difference;
  };
  if (std::ranges::none_of(record.cases, is_narrower) || RoundsActivations(checkpoint, exact)) {
    return {asked};
  }
  return {exact, asked};
}

Verdict Judge(Engine& engine, const ReferenceCase& entry, Precision precision, const Gates& gates) {
  Verdict verdict = {.entry = &entry, .precision = precision, .gates = gates};
  try {
    VisitPromptLogits(engine, entry.ids, /*show_progress=*/true,
                      [&](int position, std::span<const float> logits) {
                        verdict.agreement.Add(logits, entry.top[position]);
                      });
    verdict.failures = verdict.agreement.Failures(verdict.gates);
  } catch (const Error& error) {
    if (Interrupted()) throw;
    verdict.agreement = {};
    verdict.failures = {error.what()};
  }
  return verdict;
}

Json CaseJson(const Verdict& verdict) {
  const ReferenceCase& entry = *verdict.entry;
  Json json = {{"name", entry.name},
               {"precision", PrecisionName(verdict.precision)},
               {"tokens", entry.ids.size()},
               {"passed", verdict.failures.empty()},
               {"top1_agreement", verdict.agreement.Top1()},
               {"quarters", verdict.agreement.Top1ByQuarter()},
               {"largest_difference", verdict.agreement.largest_difference()},
               {"gates",
                {{"top1_agreement", verdict.gates.top1_agreement},
                 {"quarter_agreement", verdict.gates.quarter_agreement},
                 {"largest_difference", verdict.gates.largest_difference}}},
               {"noise_floor", nullptr},
               {"failures", verdict.failures}};
  if (entry.noise_floor) {
    json["noise_floor"] = {{"top1_agreement", entry.noise_floor->top1_agreement},
                           {"largest_difference", entry.noise_floor->largest_difference}};
  }
  return json;
}

constexpr std::string_view kColumns =
    "{:9} {:12} {:>6}  {:>5} {:>5} {:>5}  {:>5} {:>5}  {:>8} {:>8} {:>8}  {}\n";

void PrintCase(const Verdict& verdict) {
  const ReferenceCase& entry = *verdict.entry;
  const auto share = [](double value) { return fmt::format("{:.3f}", value); };
  const auto gap = [](double value) { return fmt::format("{:.3g}", value); };
  const auto& noise = entry.noise_floor;
  const std::vector<double> quarters = verdict.agreement.Top1ByQuarter();
  const bool by_quarter = verdict.gates.quarter_agreement > 0 && !quarters.empty();
  Print(kColumns, PrecisionName(verdict.precision), entry.name, entry.ids.size(),
        share(verdict.agreement.Top1()), noise ? share(noise->top1_agreement) : "-",
        gap(verdict.gates.top1_agreement), by_quarter ? share(std::ranges::min(quarters)) : "-",
        by_quarter ? gap(verdict.gates.quarter_agreement) : "-",
        gap(verdict.agreement.largest_difference()), noise ? gap(noise->largest_difference) : "-",
        gap(verdict.gates.largest_difference), verdict.failures.empty() ? "pass" : "FAIL");
}

void PrintTable(const ReferenceRecord& record, const std::vector<Verdict>& verdicts) {
  Print("{} against {}\nembedding scale {:.7g}: equal\n\n", record.model, record.reference,
        record.embedding_scale);
  Print("{:29}  {:>17} {:>12}  {:>26}\n", "", "top-1 agreement", "worst 1/4", "largest difference");
  Print(kColumns, "precision", "case", "tokens", "ours", "noise", "gate", "ours", "gate", "ours",
        "noise", "gate", "result");
  for (const Verdict& verdict : verdicts) PrintCase(verdict);
}

}  // namespace

int RunVerify(const Arguments& arguments) {
  if (!arguments.reference) {
    VerifyDevice(arguments);
    return kExitSuccess;
  }
  const ReferenceRecord record = ReadReferenceRecord(*arguments.reference);
  const auto checkpoint = OpenModel(arguments.model).checkpoint;
  CheckRecordFits(record, checkpoint->config);

  std::vector<Verdict> verdicts;
  for (const EngineOptions& options : RunsToJudge(*checkpoint, record, arguments.model.engine)) {
    const bool we_round = RoundsActivations(*checkpoint, options);
    Engine engine(checkpoint, /*tokenizer=*/nullptr, options);
    const InterruptScope interrupt;
    for (const ReferenceCase& entry : record.cases) {
      verdicts.push_back(
          Judge(engine, entry, options.precision, GatesFor(record, entry, we_round)));
    }
  }
  Json cases = Json::array();
  std::string failures;
  for (const Verdict& verdict : verdicts) {
    cases.push_back(CaseJson(verdict));
    for (const std::string& failure : verdict.failures) {
      failures += fmt::format("\n  {}, {}: {}", PrecisionName(verdict.precision),
                              verdict.entry->name, failure);
    }
  }
  if (arguments.json) {
    Print("{}\n", DumpJson({{"passed", failures.empty()},
                            {"reference", record.reference},
                            {"precision", PrecisionName(arguments.model.engine.precision)},
                            {"embedding_scale", checkpoint->config.embedding_scale},
                            {"cases", cases}}));
  } else {
    PrintTable(record, verdicts);
  }
  if (!failures.empty()) Fail("the model does not match the record:{}", failures);
  return kExitSuccess;
}

}  // namespace culet
