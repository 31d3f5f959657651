// adapters VARIANT [RANK [THREADS]]: what an adapter of every linear costs on the CPU, on a
// variant's published geometry with random Q4_0 weights. Steps with and without it alternate on one
// back end, and it prints the medians as JSON. CULET_ISA applies.

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <exception>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "base/arithmetic.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/machine.h"
#include "checkpoint/adapter/random_adapter.h"
#include "checkpoint/synthetic/synthetic.h"
#include "model/text_tower.h"

namespace culet {
namespace {

constexpr int kPromptTokens = 512;
constexpr int kPromptPairs = 5;
constexpr int kDecodePairs = 64;

[[noreturn]] void FailUsage() {
  FailWrongCall("usage: adapters VARIANT [RANK [THREADS]], each from 1 to {}", kMaxAdapterRank);
}

int Count(std::string_view text) {
  int count = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), count).ptr;
  if (end != text.data() + text.size() || count < 1 || count > kMaxAdapterRank) FailUsage();
  return count;
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Of a step of the positions from `first` to `end`, whose last row is wanted.
std::string Compare(Backend& backend, PageTable pages, int window, int first, int end, int pairs) {
  const auto seconds = [&](int adapter) {
    Step step = {.page_tables = {{pages, pages}}, .wanted = {end - first - 1}};
    for (int at = first; at < end; ++at) {
      step.rows.push_back({.token = 1000 + at,
                           .position = at,
                           .visible = {{std::max(at + 1 - window, 0), at + 1}, {0, at + 1}},
                           .adapter = adapter});
    }
    const auto start = std::chrono::steady_clock::now();
    backend.Run(step);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  seconds(1);  // Touches the scratch memory.
  std::vector<double> times[2];
  std::vector<double> ratios;
  for (int pair = 0; pair < pairs; ++pair) {
    for (const int adapter : {pair % 2, 1 - pair % 2}) times[adapter].push_back(seconds(adapter));
    ratios.push_back(times[1].back() / times[0].back());
  }
  return fmt::format(
      R"({{"base_tokens_per_s":{:.1f},"adapted_tokens_per_s":{:.1f},"cost_percent":{:.1f}}})",
      (end - first) / Median(times[0]), (end - first) / Median(times[1]),
      100 * (Median(ratios) - 1));
}

void TimeAdapter(std::span<char*> arguments) {
  if (arguments.size() < 2 || arguments.size() > 4) FailUsage();
  const int rank = arguments.size() > 2 ? Count(arguments[2]) : 16;
  const int threads = arguments.size() > 3 ? Count(arguments[3]) : DefaultThreadCount();
  const ModelConfig config = VariantConfig(arguments[1]);
  Checkpoint checkpoint = SyntheticCheckpoint(config, Format::kQ4_0, Format::kQ6_K, /*seed=*/1);
  UseAdapters(checkpoint, {RandomAdapter(config, rank, "random")});

  const auto backend =
      MakeCpuBackend(BuildTextTower(checkpoint), {.threads = threads,
                                                  .max_rows = kPromptTokens,
                                                  .max_positions = kPromptTokens + 1,
                                                  .isa = std::string(Environment("CULET_ISA"))});
  std::vector<PageId> pages(DivideUp(kPromptTokens + 1, kPagePositions));
  std::iota(pages.begin(), pages.end(), 0);
  backend->Load({static_cast<int>(pages.size()), static_cast<int>(pages.size())});
  const std::string prefill =
      Compare(*backend, pages, config.window, 0, kPromptTokens, kPromptPairs);
  const std::string decode =
      Compare(*backend, pages, config.window, kPromptTokens, kPromptTokens + 1, kDecodePairs);
  fmt::print(R"({{"isa":"{}","threads":{},"rank":{},"prefill":{},"decode":{}}})"
             "\n",
             backend->Name(), threads, rank, prefill, decode);
}

}  // namespace
}  // namespace culet

int main(int argc, char** argv) {
  try {
    culet::TimeAdapter({argv, static_cast<size_t>(argc)});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "adapters: error: %s\n", error.what());
    const auto* ours = dynamic_cast<const culet::Error*>(&error);
    return ours != nullptr && ours->kind() == culet::ErrorKind::kWrongCall ? 2 : 1;
  }
}
