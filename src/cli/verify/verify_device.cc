#include "cli/verify/verify_device.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "backend/device/devices.h"
#include "base/error.h"
#include "base/json.h"
#include "cli/run/device_report.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/terminal.h"
#include "engine/setup/device_comparison.h"
#include "engine/setup/setup.h"
#include "frontend/open_model.h"

namespace culet {
namespace {

constexpr int kTokensPastWindow = 160;

// Sentences that a trained model can partly predict, but not copy.
std::string LedgerText(int sentences) {
  constexpr const char* kPeople[] = {"The baker", "A sailor", "Our teacher", "The old doctor",
                                     "My neighbour"};
  constexpr const char* kDeeds[] = {"bought", "counted", "lost", "painted", "carried", "sold"};
  constexpr const char* kThings[] = {"apples", "chairs", "letters", "small boats", "candles"};
  constexpr const char* kPlaces[] = {"at the market", "by the river", "before the storm",
                                     "on the way home"};
  std::mt19937 random(1);
  const auto any = [&random](const auto& words) { return words[random() % std::size(words)]; };
  std::string text;
  for (int day = 1; day <= sentences; ++day) {
    text += fmt::format("Day {}: {}", day, any(kPeople));
    text += fmt::format(" {}", any(kDeeds));
    text += fmt::format(" {}", any(kThings));
    text += fmt::format(" {}.\n", any(kPlaces));
  }
  return text;
}

std::vector<TokenId> TokensToCompare(const OpenedModel& model, int context) {
  const ModelConfig& config = model.checkpoint->config;
  const int length =
      context > 0 ? context : std::min(config.window + kTokensPastWindow, config.max_positions);
  const int known = config.per_layer_width > 0
                        ? std::min(config.vocab_size, config.per_layer_vocab_size)
                        : config.vocab_size;
  std::vector<TokenId> tokens;
  if (model.tokenizer != nullptr) {
    tokens = model.tokenizer->EncodeRaw(LedgerText(length / 8 + 1));
  }
  for (std::mt19937 random(1); std::ssize(tokens) < length;) {
    tokens.push_back(static_cast<TokenId>(random() % known));
  }
  tokens.resize(length);
  return tokens;
}

struct Comparison {
  DeviceFootprint gpu;
  std::string isa;
  int tokens = 0;
  AttentionCounters counters;
  std::vector<StageVerdict> stages;

  bool passed() const { return std::ranges::all_of(stages, &StageVerdict::passed); }
};

// One back end at a time, so that the model need fit only once. The device is first, since it may
// be absent.
Comparison CompareWithCpu(const OpenedModel& model, EngineOptions options) {
  const Checkpoint& checkpoint = *model.checkpoint;
  if (options.context > checkpoint.config.max_positions) {
    FailWrongCall("--context must be 1 to {}, the model's limit, but is {}",
                  checkpoint.config.max_positions, options.context);
  }
  if (options.chunk == 0) options.chunk = Exercise::kUsualChunk;
  const Exercise exercise(checkpoint.config, TokensToCompare(model, options.context),
                          options.chunk);
  options.context = exercise.length();
  options.logit_rows = Exercise::kMostWanted;

  Comparison comparison = {.tokens = exercise.length()};
  const InterruptScope interrupt;
  ProgressBar bar(ProgressBar::Unit::kTokens);
  const auto run = [&] {
    const Setup setup = MakeSetupThatFits(checkpoint, options);
    const Footprint& footprint = setup.footprint;
    const std::string label =
        fmt::format("{}, {}", footprint.isa, PrecisionName(options.precision));
    Exercise::Answers answers = exercise.Run(*setup.backend, [&](int done, int total) {
      if (Interrupted()) Fail("interrupted");
      bar.Update(label, done, total);
    });
    if (footprint.gpu) {
      comparison.gpu = *footprint.gpu;
      comparison.counters = setup.backend->attention_counters();
    } else {
      comparison.isa = footprint.isa;
    }
    return answers;
  };
  const Exercise::Answers on_device = run();
  options.device = "cpu";
  options.gpu_layers = -1;
  options.gpu_memory_bytes = 0;
  const Exercise::Answers on_cpu = run();
  const bool is_exact = std::exchange(options.precision, Precision::kExact) == Precision::kExact;
  options.kv_bits = 0;
  comparison.stages = Judge(is_exact ? on_cpu : run(), on_cpu, on_device);
  return comparison;
}

std::string FormatsOf(const Checkpoint& checkpoint) {
  std::map<std::string, int> counts;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (tensor.rows > 1) ++counts[FormatName(tensor)];
  }
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [name, count] : counts) parts.push_back(fmt::format("{} {}", count, name));
  return fmt::format("{}", fmt::join(parts, ", "));
}

Json DivergenceJson(const Divergence& divergence) {
  // JSON has no infinity.
  const auto number = [](double value) { return std::isfinite(value) ? Json(value) : Json(); };
  return {{"mean_kl", number(divergence.mean_kl)},
          {"largest_kl", number(divergence.largest_kl)},
          {"top1_agreement", divergence.top1_agreement}};
}

Json ComparisonJson(const Comparison& comparison, const Checkpoint& checkpoint,
                    Precision precision) {
  Json stages = Json::array();
  for (const StageVerdict& stage : comparison.stages) {
    stages.push_back({{"name", stage.name},
                      {"rows", stage.device.rows},
                      {"passed", stage.passed()},
                      {"gate", stage.gate},
                      {"device", DivergenceJson(stage.device)},
                      {"cpu", DivergenceJson(stage.cpu)}});
  }
  return {{"passed", comparison.passed()},
          {"system", device::SoftwareIdentity()},
          {"isa", comparison.isa},
          {"model_type", checkpoint.config.model_type},
          {"matrices", FormatsOf(checkpoint)},
          {"precision", PrecisionName(precision)},
          {"tokens", comparison.tokens},
          {"gpu", GpuFootprintJson(comparison.gpu)},
          {"counters",
           {{"split_attention_dispatches", comparison.counters.split_dispatches},
            {"split_attention_fallbacks", comparison.counters.split_fallbacks}}},
          {"stages", stages}};
}

void PrintComparison(const Comparison& comparison, const Checkpoint& checkpoint,
                     Precision precision) {
  const auto line = [](const char* label, const std::string& text) {
    Print("{:11}{}\n", label, text);
  };
  const ModelConfig& config = checkpoint.config;
  const DeviceFootprint& gpu = comparison.gpu;
  line("system", device::SoftwareIdentity());
  line("cpu", comparison.isa);
  line("device", fmt::format("{}: {}", gpu.device.name, DescribeDevice(gpu.device)));
  line("model", fmt::format("{}: {} in {}, {} wide, window {}", checkpoint.path.filename().string(),
                            config.model_type, checkpoint.container, config.hidden, config.window));
  line("matrices", FormatsOf(checkpoint));
  line("placement", DescribePlacement(gpu));
  const std::string& reason = comparison.counters.fallback_reason;
  line("attention", DescribeRoutes(gpu) + (reason.empty() ? "" : "; " + reason));
  Print("\nKL divergence from the CPU's `exact`, over {} tokens at --precision {}\n\n",
        comparison.tokens, PrecisionName(precision));
  constexpr std::string_view kStageColumns =
      "{:8}{:>5}  {:>9} {:>9} {:>6}  {:>9} {:>6}  {:>7}  {}\n";
  Print("{:15}{:>26}  {:>16}\n", "", gpu.device.name, "cpu");
  Print(kStageColumns, "stage", "rows", "mean", "largest", "top-1", "mean", "top-1", "gate",
        "result");
  const auto figure = [](double value) { return fmt::format("{:.3g}", value); };
  for (const StageVerdict& stage : comparison.stages) {
    Print(kStageColumns, stage.name, stage.device.rows, figure(stage.device.mean_kl),
          figure(stage.device.largest_kl), figure(stage.device.top1_agreement),
          figure(stage.cpu.mean_kl), figure(stage.cpu.top1_agreement), figure(stage.gate),
          stage.passed() ? "pass" : "FAIL");
  }
}

}  // namespace

void VerifyDevice(const Arguments& arguments) {
  const EngineOptions& options = arguments.model.engine;
  if (options.device == "auto" || options.device == "cpu") {
    FailWrongCall("verify needs --reference FILE, or a GPU to compare with the CPU: --device NAME");
  }
  device::FindDevice(options.device);  // Before any download.
  const OpenedModel model = OpenModel(arguments.model);
  const Comparison comparison = CompareWithCpu(model, options);
  if (arguments.json) {
    Print("{}\n", DumpJson(ComparisonJson(comparison, *model.checkpoint, options.precision)));
  } else {
    PrintComparison(comparison, *model.checkpoint, options.precision);
  }
  if (!comparison.passed()) {
    Fail("{} disagrees with the CPU; use --device cpu, or try CULET_SPLIT_ATTENTION=0",
         comparison.gpu.device.name);
  }
}

}  // namespace culet
