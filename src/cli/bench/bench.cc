#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/machine.h"
#include "checkpoint/adapter/random_adapter.h"
#include "checkpoint/drafter/drafter.h"
#include "checkpoint/encoders/media.h"
#include "checkpoint/synthetic/synthetic.h"
#include "checkpoint/synthetic/synthetic_media.h"
#include "cli/bench/benchmark.h"
#include "cli/commands.h"
#include "cli/terminal/stopwatch.h"
#include "cli/terminal/terminal.h"
#include "frontend/open_model.h"

namespace culet {
namespace {

constexpr int kWarmUpPrompt = 512;
constexpr int kWarmUpDecode = 8;

using Runs = std::vector<Measurement>;  // Empty for a part that was skipped.

struct Results {
  std::string model;
  double load_seconds = 0;
  Runs prefill;
  Runs decode;
  Runs images;
  Runs video;
  DraftCounters drafts;  // Of all runs, the warm-up too.
};

Checkpoint MakeSynthetic(const std::string& variant, int adapter_rank) {
  const ModelConfig config = VariantConfig(variant);
  Notice(
      "synthetic {}: random Q4_0 weights with Q6_K embeddings, held in memory; they give a "
      "real file's speed, but not its load time or memory",
      variant);
  Checkpoint checkpoint = SyntheticCheckpoint(config, Format::kQ4_0, Format::kQ6_K, /*seed=*/0);
  AddSyntheticMedia(checkpoint, VariantMedia(variant), Format::kBf16, /*seed=*/0);
  if (adapter_rank > 0) UseAdapters(checkpoint, {RandomAdapter(config, adapter_rank)});
  return checkpoint;
}

void CheckLength(const BenchArguments& bench, int context) {
  const int longest = std::max(bench.prompt + 1, bench.decode > 0 ? bench.decode + 2 : 0);
  if (bench.depth + longest > context) {
    Fail(
        "this benchmark needs a context of {} tokens, but the limit is {}; lower --depth, "
        "--prompt or --decode",
        bench.depth + longest, context);
  }
}

void Measure(Engine& engine, const Checkpoint& checkpoint, const BenchArguments& bench,
             Results& results) {
  Benchmark benchmark(engine, checkpoint.config, bench.depth, bench.batch);
  if (bench.prompt > 0) {
    benchmark.Prefill(std::min(bench.prompt, kWarmUpPrompt));
    for (int i = 0; i < bench.repeat; ++i)
      results.prefill.push_back(benchmark.Prefill(bench.prompt));
  }
  if (bench.decode > 0) {
    benchmark.Decode(std::min(bench.decode, kWarmUpDecode));
    for (int i = 0; i < bench.repeat; ++i) results.decode.push_back(benchmark.Decode(bench.decode));
  }
  if (bench.images == 0 && bench.frames == 0) return;
  const auto time = [&](MediaKind kind, int count) {
    return benchmark.Pictures(MediaConfigOf(checkpoint), kind, count);
  };
  time(MediaKind::kVideoFrame, 1);  // Loads the encoder.
  for (int i = 0; i < bench.repeat; ++i) {
    if (bench.images > 0) results.images.push_back(time(MediaKind::kImage, bench.images));
    if (bench.frames > 0) results.video.push_back(time(MediaKind::kVideoFrame, bench.frames));
  }
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

std::vector<double> Speeds(const Runs& runs) {
  std::vector<double> speeds;
  for (const Measurement& run : runs) speeds.push_back(run.TokensPerSecond());
  return speeds;
}

std::vector<double> Milliseconds(const Runs& runs) {
  std::vector<double> milliseconds;
  for (const Measurement& run : runs) milliseconds.push_back(1e3 * run.seconds);
  return milliseconds;
}

double MedianMilliseconds(const Runs& runs) { return Median(Milliseconds(runs)); }

double PeakResidentMib() { return static_cast<double>(PeakResidentMemory()) / (1 << 20); }

// Summed over the runs, the slowest operation first.
std::vector<ProfileEntry> TotalProfile(const Runs& runs) {
  std::vector<ProfileEntry> totals;
  for (const Measurement& run : runs) {
    for (const ProfileEntry& entry : run.profile) {
      auto total = std::ranges::find(totals, entry.operation, &ProfileEntry::operation);
      if (total == totals.end()) total = totals.insert(total, {.operation = entry.operation});
      total->calls += entry.calls;
      total->seconds += entry.seconds;
      total->multiply_adds += entry.multiply_adds;
      total->weight_bytes += entry.weight_bytes;
      total->replayed_seconds += entry.replayed_seconds;
      total->serial_seconds += entry.serial_seconds;
    }
  }
  std::ranges::sort(totals, std::greater(), &ProfileEntry::seconds);
  return totals;
}

Json ProfileJson(const Runs& runs) {
  Json entries = Json::array();
  for (const ProfileEntry& entry : TotalProfile(runs)) {
    entries.push_back({{"operation", entry.operation},
                       {"calls", entry.calls},
                       {"seconds", entry.seconds},
                       {"multiply_adds", entry.multiply_adds},
                       {"weight_bytes", entry.weight_bytes}});
  }
  return entries;
}

Json MediaJson(const Runs& runs, int count) {
  if (runs.empty()) return nullptr;
  return {{"count", count},
          {"soft_tokens", runs[0].soft_tokens},
          {"prompt_tokens", runs[0].tokens},
          {"ttft_ms", MedianMilliseconds(runs)},
          {"ttft_ms_runs", Milliseconds(runs)}};
}

// A replay is worked out from a profile of one thread of the CPU.
void PrepareReplay(EngineOptions& options) {
  if (options.threads > 1) {
    FailWrongCall("--replay times tasks on one thread, so it takes no --threads {}",
                  options.threads);
  }
  if ((options.device != "auto" && options.device != "cpu") || options.gpu_layers > 0 ||
      options.gpu_memory_bytes > 0) {
    FailWrongCall("--replay is for --device cpu");
  }
  options.threads = 1;
  options.device = "cpu";
  options.profile = true;
}

// What lies outside the back end, such as sampling, counts as serial.
Json ReplayJson(const Runs& runs, int cores) {
  if (runs.empty()) return nullptr;
  double wall = 0;
  for (const Measurement& run : runs) wall += run.seconds;
  double replayed = wall;
  double serial = wall;
  for (const ProfileEntry& entry : TotalProfile(runs)) {
    replayed += entry.replayed_seconds - entry.seconds;
    serial += entry.serial_seconds - entry.seconds;
    if (entry.operation == kReplayEntry) wall -= entry.seconds;
  }
  return {{"efficiency", wall / cores / replayed}, {"serial_share", serial / wall}};
}

void PrintReplay(std::string_view part, const Runs& runs, int cores) {
  if (runs.empty() || cores == 0) return;
  const Json replay = ReplayJson(runs, cores);
  Print("{} on {} simulated cores: {:.1f}% efficient; {:.2f}% of the work is serial\n", part, cores,
        100 * replay["efficiency"].get<double>(), 100 * replay["serial_share"].get<double>());
}

Json ToJson(const Arguments& arguments, const Results& results, const Footprint& footprint) {
  const BenchArguments& bench = arguments.bench;
  const bool prefilled = !results.prefill.empty();
  Json json = {
      {"model", results.model},
      {"synthetic", bench.synthetic.has_value()},
      {"isa", footprint.isa},
      {"threads", footprint.threads},
      {"precision", PrecisionName(arguments.model.engine.precision)},
      {"quantize", arguments.model.quantize ? Json(RecipeName(*arguments.model.quantize)) : Json()},
      {"prompt", bench.prompt},
      {"decode", bench.decode},
      {"depth", bench.depth},
      {"batch", bench.batch},
      {"repeat", bench.repeat},
      {"prefill_tps", prefilled ? Median(Speeds(results.prefill)) : 0},
      {"decode_tps", results.decode.empty() ? 0 : Median(Speeds(results.decode))},
      {"ttft_ms", prefilled ? MedianMilliseconds(results.prefill) : 0},
      {"load_ms", 1e3 * results.load_seconds},
      {"peak_rss_mib", PeakResidentMib()},
      {"drafted_tokens", results.drafts.drafted},
      {"accepted_tokens", results.drafts.accepted},
      {"prefill_tps_runs", Speeds(results.prefill)},
      {"decode_tps_runs", Speeds(results.decode)},
      {"images", MediaJson(results.images, bench.images)},
      {"video", MediaJson(results.video, bench.frames)},
  };
  if (const int cores = arguments.model.engine.replay_cores; cores > 0) {
    json["replay"] = {{"cores", cores},
                      {"prefill", ReplayJson(results.prefill, cores)},
                      {"decode", ReplayJson(results.decode, cores)}};
  }
  if (arguments.model.engine.profile) {
    json["profile"] = {{"prefill", ProfileJson(results.prefill)},
                       {"decode", ProfileJson(results.decode)},
                       {"images", ProfileJson(results.images)},
                       {"video", ProfileJson(results.video)}};
  }
  return json;
}

void PrintSpeed(std::string_view part, const std::string& size, const Runs& runs) {
  if (runs.empty()) return;
  const std::vector<double> speeds = Speeds(runs);
  Print("{:12} {:9.2f} tokens/s  ({} tokens; {:.2f} to {:.2f})\n", part, Median(speeds), size,
        std::ranges::min(speeds), std::ranges::max(speeds));
}

void PrintMedia(std::string_view part, const Runs& runs) {
  if (runs.empty()) return;
  Print("{:12} {:9.1f} ms to the first token  ({} tokens, {} of them soft)\n", part,
        MedianMilliseconds(runs), runs[0].tokens, runs[0].soft_tokens);
}

void PrintProfile(std::string_view part, const Runs& runs) {
  if (runs.empty()) return;
  double wall = 0;
  for (const Measurement& run : runs) wall += run.seconds;
  const auto count = static_cast<double>(runs.size());
  Print("\n{:34} {:>8} {:>10} {:>7} {:>9} {:>8}\n", fmt::format("{}, per run", part), "calls", "ms",
        "share", "GMAC/s", "GB/s");
  double outside = wall;
  for (const ProfileEntry& entry : TotalProfile(runs)) {
    const auto giga_rate = [&](double amount) {
      return amount > 0 ? fmt::format("{:.1f}", amount / entry.seconds / 1e9) : "-";
    };
    Print("{:34} {:8.0f} {:10.2f} {:6.1f}% {:>9} {:>8}\n", entry.operation,
          static_cast<double>(entry.calls) / count, 1e3 * entry.seconds / count,
          100 * entry.seconds / wall, giga_rate(entry.multiply_adds),
          giga_rate(entry.weight_bytes));
    outside -= entry.seconds;
  }
  Print("{:34} {:8} {:10.2f} {:6.1f}%\n", "(all else)", "", 1e3 * outside / count,
        100 * outside / wall);
}

void PrintResults(const Arguments& arguments, const Results& results, const Footprint& footprint) {
  const BenchArguments& bench = arguments.bench;
  Print("{}: {}, {} threads, {}, depth {}, median of {}\n", results.model, footprint.isa,
        footprint.threads, PrecisionName(arguments.model.engine.precision), bench.depth,
        bench.repeat);
  PrintSpeed("prefill", fmt::format("{}", bench.prompt), results.prefill);
  PrintSpeed("decode", fmt::format("{} x {}", bench.batch, bench.decode), results.decode);
  if (!results.prefill.empty()) {
    Print("{:12} {:9.1f} ms\n", "first token", MedianMilliseconds(results.prefill));
  }
  PrintMedia("images", results.images);
  PrintMedia("video", results.video);
  if (const DraftCounters& drafts = results.drafts; drafts.drafted > 0) {
    Print("{:12} {:9} of {} accepted\n", "drafts", drafts.accepted, drafts.drafted);
  }
  Print("{:12} {:9.1f} ms\n", "load", 1e3 * results.load_seconds);
  Print("{:12} {:9.1f} MiB\n", "peak memory", PeakResidentMib());
  PrintReplay("prefill", results.prefill, arguments.model.engine.replay_cores);
  PrintReplay("decode", results.decode, arguments.model.engine.replay_cores);
  if (arguments.model.engine.profile) {
    PrintProfile("prefill", results.prefill);
    PrintProfile("decode", results.decode);
    PrintProfile("images", results.images);
    PrintProfile("video", results.video);
  }
}

}  // namespace

int RunBench(const Arguments& arguments) {
  const BenchArguments& bench = arguments.bench;
  if (bench.prompt + bench.decode + bench.images + bench.frames == 0) {
    FailWrongCall("--prompt and --decode are both 0, which leaves nothing to measure");
  }
  if (arguments.model.draft_width && !arguments.model.draft)
    FailWrongCall("--draft-width needs --draft here");
  if (bench.synthetic_rank > 0 && !bench.synthetic) {
    FailWrongCall("--synthetic-lora needs --synthetic; a real model takes --lora");
  }
  // Downloading, or making up weights, is no part of loading.
  std::optional<Checkpoint> synthetic;
  if (bench.synthetic) synthetic = MakeSynthetic(*bench.synthetic, bench.synthetic_rank);
  ModelOptions asked = arguments.model;
  if (!synthetic) asked.name = LocateModel(asked).string();
  Results results = {.model = asked.name.value_or("synthetic " + bench.synthetic.value_or(""))};
  const Stopwatch loading;
  const OpenedModel model = synthetic ? OpenedModel(std::move(*synthetic)) : OpenModel(asked);
  const ModelConfig& config = model.checkpoint->config;
  if (bench.images + bench.frames > 0) VisionConfigOf(*model.checkpoint);  // Fails early.
  if (bench.synthetic && asked.draft == "synthetic") {
    asked.draft = "lookup";
    asked.engine.draft.drafter = std::make_shared<const DrafterCheckpoint>(
        SyntheticDrafter(config, VariantDrafter(config), Format::kBf16, /*seed=*/0));
  }
  EngineOptions options = asked.draft ? WithDrafting(asked, *model.checkpoint) : asked.engine;
  if (bench.depth > 0) options.retention = Retention::kLatestTurn;
  if (options.replay_cores > 0) PrepareReplay(options);
  Engine engine(model.checkpoint, model.tokenizer, options);
  results.load_seconds = loading.Seconds();

  CheckLength(bench, engine.footprint().context);
  Measure(engine, *model.checkpoint, bench, results);
  results.drafts = engine.draft_counters();
  if (arguments.json) {
    Print("{}\n", DumpJson(ToJson(arguments, results, engine.footprint())));
  } else {
    PrintResults(arguments, results, engine.footprint());
  }
  return kExitSuccess;
}

}  // namespace culet
