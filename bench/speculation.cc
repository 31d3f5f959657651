// What speculative decoding costs and gains. See docs/speculation.md.
//
// A machine's bandwidth drifts within seconds, so what is compared takes turns step by step.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <filesystem>
#include <memory>
#include <numeric>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/format.h"
#include "base/text_file.h"
#include "checkpoint/drafter/drafter.h"
#include "checkpoint/synthetic/synthetic.h"
#include "engine/engine.h"
#include "text/tokenizer/tokenizer.h"

namespace culet {
namespace {

constexpr int kPromptTokens = 64;

struct Settings {
  int threads = 0;
  int tokens = 128;             // Of each reply.
  std::filesystem::path cache;  // With one, engines share a packed copy of the weights.

  bool json = false;

  // `detail` is only for people.
  void Report(std::string_view label, double value, std::string_view unit,
              std::string_view detail) const {
    if (json) {
      fmt::print(R"({{"label":"{}","value":{},"unit":"{}"}})"
                 "\n",
                 label, value, unit);
    } else {
      fmt::print("  {}: {:.2f}{} ({})\n", label, value, unit, detail);
    }
  }

  EngineOptions Options() const { return {.threads = threads, .cache_folder = cache}; }
};

double TimeStep(Engine& engine) {
  const auto start = std::chrono::steady_clock::now();
  engine.Step();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

// "tiny" is for trying this program, and its figures mean nothing.
ModelConfig ConfigOf(const std::string& variant) {
  if (variant != "tiny") return VariantConfig(variant);
  ModelConfig config = VariantConfig("E2B");
  config.vocab_size = config.per_layer_vocab_size = 8192;
  config.hidden = 256;
  config.layers.resize(5);
  config.first_shared_layer = 5;
  return config;
}

struct SyntheticPair {
  std::string variant;
  std::shared_ptr<Checkpoint> model;
  std::shared_ptr<const DrafterCheckpoint> drafter;

  // The drafter is BF16, as Google publishes it, and the engine quantises it as it would that one.
  explicit SyntheticPair(std::string name)
      : variant(std::move(name)),
        model(std::make_shared<Checkpoint>(
            SyntheticCheckpoint(ConfigOf(variant), Format::kQ4_0, Format::kQ6_K, 0))),
        drafter(std::make_shared<DrafterCheckpoint>(
            SyntheticDrafter(model->config, VariantDrafter(model->config), Format::kBf16, 0))) {
    model->identity = "speculation benchmark, synthetic " + variant;
  }
};

Request Greedy(int tokens) {
  Request request = {.sampling = {.temperature = 0.0F}, .max_tokens = tokens, .ignore_eos = true};
  request.prompt.resize(kPromptTokens);
  std::iota(request.prompt.begin(), request.prompt.end(), 1000);
  return request;
}

// One engine and one reply, of which only the steps after the first token are timed.
struct Contestant {
  std::string name;
  std::unique_ptr<Engine> engine;
  std::vector<TokenId> tokens;
  double seconds = 0;
  std::optional<Reply> reply;

  void Start(Request request) {
    request.on_delta = [this](const Delta& delta) {
      if (delta.token) tokens.push_back(delta.token->id);
    };
    engine->Submit(std::move(request), [this](Reply done) { reply = std::move(done); });
    while (tokens.empty() && engine->Step()) {
    }
  }
};

// The first contestant does not speculate, and stays far enough ahead for a script to read from it.
void Race(std::deque<Contestant>& contestants, const Request& request, const Settings& settings) {
  for (Contestant& contestant : contestants) contestant.Start(request);
  const Contestant& plain = contestants.front();
  const auto progress = [&plain](const Contestant& c) {
    const int lead = &c == &plain ? DraftOptions().width : 0;
    return c.reply ? kMaxPositions : static_cast<int>(c.tokens.size()) - lead;
  };
  for (;;) {
    Contestant& last = *std::ranges::min_element(contestants, {}, progress);
    if (last.reply) break;
    // The previous engine's threads spin for a moment before they give their cores up.
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
    last.seconds += TimeStep(*last.engine);
  }
  for (const Contestant& contestant : contestants) {
    const Reply& reply = *contestant.reply;
    if (reply.finish_reason == FinishReason::kError) Fail("{}", reply.error);
    if (reply.tokens != plain.reply->tokens) Fail("{} changed the output", contestant.name);
    if (&contestant == &plain) continue;
    settings.Report(contestant.name + ", against plain decode", plain.seconds / contestant.seconds,
                    "x",
                    fmt::format("{:.1f} tokens/s; {} of {} drafts accepted",
                                static_cast<double>(reply.tokens.size() - 1) / contestant.seconds,
                                reply.accepted_tokens, reply.drafted_tokens));
  }
}

// Short replies of one engine take turns, without drafts and with three in every step.
void MeasureRows(const SyntheticPair& pair, const Settings& settings) {
  constexpr int kDrafts = 3;
  constexpr int kStepsInTurn = 2;

  EngineOptions options = settings.Options();
  options.retention = Retention::kEverything;
  options.draft = {.drafter = pair.drafter, .adaptive = false};
  Engine engine(pair.model, nullptr, options);

  const auto take_turn = [&](int width, std::vector<double>& steps, std::vector<double>& passes) {
    Request request = Greedy(100);
    bool started = false;
    request.draft_width = width;
    request.on_delta = [&](const Delta& /*delta*/) { started = true; };
    request.is_cancelled = [&] { return std::ssize(steps) == kStepsInTurn; };
    engine.Submit(std::move(request), [](const Reply& /*reply*/) {});
    while (!started && engine.Step()) {
    }
    while (std::ssize(steps) < kStepsInTurn) {
      const DraftCounters before = engine.draft_counters();
      const double seconds = TimeStep(engine);
      const DraftCounters after = engine.draft_counters();
      if (after.drafted - before.drafted != width) Fail("a step did not check {} drafts", width);
      const double drafting = after.drafter_seconds - before.drafter_seconds;
      steps.push_back(seconds - drafting);
      if (width > 0) passes.push_back(drafting / width);
    }
    while (engine.Step()) {
    }
  };
  std::vector<double> plain_milliseconds;
  std::vector<double> row_ratios;
  std::vector<double> pass_shares;
  for (int round = 0; round < std::max(settings.tokens / 16, 1); ++round) {
    std::vector<double> plain;
    std::vector<double> wide;
    std::vector<double> passes;
    take_turn(0, plain, passes);
    take_turn(kDrafts, wide, passes);
    plain_milliseconds.push_back(1e3 * Median(plain));
    row_ratios.push_back(Median(wide) / Median(plain));
    pass_shares.push_back(100 * Median(passes) / Median(plain));
  }
  const auto report = [&](std::string_view label, const std::vector<double>& values,
                          std::string_view unit) {
    settings.Report(
        label, Median(values), unit,
        fmt::format("{:.2f} to {:.2f}", std::ranges::min(values), std::ranges::max(values)));
  };
  report("a step of one row", plain_milliseconds, "ms");
  report("the cost of a step of four rows, against one", row_ratios, "x");
  report("the cost of a guess, against a step of one row", pass_shares, "%");
}

// Exactly that share of a reply's tokens, at random places.
std::vector<uint8_t> RightGuesses(int tokens, int percent) {
  std::vector<uint8_t> right(tokens);
  std::fill_n(right.begin(), (tokens * percent + 50) / 100, 1);
  std::ranges::shuffle(right, std::mt19937(1));
  return right;
}

// The drafter runs in full, and then each guess is replaced by a right or a wrong one.
void MeasureSimulated(const SyntheticPair& pair, const Settings& settings) {
  EngineOptions options = settings.Options();
  std::deque<Contestant> contestants;
  contestants.push_back({"plain", std::make_unique<Engine>(pair.model, nullptr, options)});
  const std::vector<TokenId>& truth = contestants.front().tokens;
  for (const int percent : {70, 0}) {
    const std::vector<uint8_t> right = RightGuesses(settings.tokens, percent);
    options.draft.drafter = pair.drafter;
    options.draft.script = [&truth, right](int position, TokenId /*guess*/) {
      const int index = position - kPromptTokens;
      return right.at(index) != 0 ? truth.at(index) : truth.at(index) ^ 1;
    };
    contestants.push_back({fmt::format("{}% accepted (scripted)", percent),
                           std::make_unique<Engine>(pair.model, nullptr, options)});
  }
  Race(contestants, Greedy(settings.tokens), settings);
}

void MeasureLookup(const std::string& path, const Settings& settings) {
  const auto model = std::make_shared<const Checkpoint>(OpenCheckpoint(path));
  if (!model->vocabulary) Fail("{} has no tokenizer", path);
  const auto tokenizer = std::make_shared<const Tokenizer>(*model->vocabulary);
  const std::string prose = ReadTextFile(CULET_SOURCE_DIR "/tools/reference/prose.txt");
  const std::string passage = prose.substr(0, prose.find("\n\n", 1500));
  const std::string again = passage + "\n\n" + passage.substr(0, passage.find(' ', 100));
  for (const bool repeats : {true, false}) {
    Request request = {.prompt = tokenizer->EncodeRaw(repeats ? again : passage),
                       .sampling = {.temperature = repeats ? 0.0F : 1.0F, .seed = 1},
                       .max_tokens = 2 * settings.tokens,
                       .ignore_eos = true,
                       .raw = true};
    const char* task = repeats ? "copying a passage" : "writing on from it";
    std::deque<Contestant> contestants;
    for (const bool lookup : {false, true}) {
      EngineOptions options = settings.Options();
      options.draft.lookup = lookup;
      contestants.push_back(
          {lookup ? task : "plain", std::make_unique<Engine>(model, tokenizer, options)});
    }
    Race(contestants, request, settings);
  }
}

void Run(const std::vector<std::string>& words) {
  constexpr std::string_view kUsage =
      "usage: speculation [--json] [--threads N] [--tokens N] [--cache FOLDER] [rows:VARIANT | "
      "simulated:VARIANT | lookup:MODEL]...";
  if (words.empty()) FailWrongCall("{}", kUsage);
  Settings settings;
  std::optional<SyntheticPair> latest;
  const auto pair_of = [&latest](const std::string& variant) -> const SyntheticPair& {
    return latest && latest->variant == variant ? *latest : latest.emplace(variant);
  };
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const std::string subject = word.substr(word.find(':') + 1);
    const bool has_value = i + 1 < words.size();
    if (!settings.json && word.find(':') != std::string::npos) fmt::print("{}\n", word);
    if (word == "--json") {
      settings.json = true;
    } else if (word == "--threads" && has_value) {
      settings.threads = std::stoi(words[++i]);
    } else if (word == "--tokens" && has_value) {
      settings.tokens = std::stoi(words[++i]);
      if (settings.tokens < 2) FailWrongCall("--tokens must be 2 or more, but is {}", words[i]);
    } else if (word == "--cache" && has_value) {
      settings.cache = words[++i];
    } else if (word.starts_with("rows:")) {
      MeasureRows(pair_of(subject), settings);
    } else if (word.starts_with("simulated:")) {
      MeasureSimulated(pair_of(subject), settings);
    } else if (word.starts_with("lookup:")) {
      MeasureLookup(subject, settings);
    } else {
      FailWrongCall("'{}' is not understood; {}", word, kUsage);
    }
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace culet

int main(int argc, char** argv) {
  try {
    culet::Run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "speculation: error: %s\n", error.what());
    return 1;
  }
}
