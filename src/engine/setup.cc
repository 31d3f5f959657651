#include "engine/setup.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "backend/cpu/cpu_backend.h"
#include "base/error.h"
#include "base/machine.h"
#include "cache/sequence_cache.h"
#include "model/text_tower.h"

namespace culet {
namespace {

constexpr int kDefaultChunk = 512;
constexpr int kDefaultLogitRows = 64;
// The rest is left to the page cache, which holds the embedding tables, and to other programs.
constexpr double kShareOfFreeMemory = 0.9;

std::string_view Environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool SplitAttentionIsOn() {
  const std::string_view value = Environment("CULET_SPLIT_ATTENTION");
  if (!value.empty() && value != "0" && value != "1") {
    FailWrongCall("CULET_SPLIT_ATTENTION must be 0 or 1, but is '{}'", value);
  }
  return value != "0";
}

bool KvIsEightBit(const EngineOptions& options) {
  if (options.kv_bits != 0 && options.kv_bits != 8 && options.kv_bits != 16) {
    FailWrongCall("--kv-bits must be 8 or 16, but is {}", options.kv_bits);
  }
  if (options.kv_bits != 0 && options.precision == Precision::kExact) {
    FailWrongCall("--precision exact keeps the KV cache in float32, so it takes no --kv-bits");
  }
  return options.kv_bits == 8;
}

int ThreadCount(const EngineOptions& options) {
  if (options.replay_cores == 0)
    return options.threads > 0 ? options.threads : DefaultThreadCount();
  if (options.threads > 1)
    FailWrongCall("--replay times tasks on one thread, so it takes no --threads {}",
                  options.threads);
  return 1;
}

void RequireAtMost(const char* option, int value, int most, const char* whose) {
  if (value < 0 || value > most) {
    FailWrongCall("{} must be 1 to {}{}, but is {}", option, most, whose, value);
  }
}

std::unique_ptr<Backend> MakeBackend(const std::string& device, Program program,
                                     const BackendOptions& options) {
  if (device == "auto" || device == "cpu") return MakeCpuBackend(std::move(program), options);
  FailWrongCall("there is no device '{}'; this build has: auto, cpu", device);
}

}  // namespace

Setup MakeSetup(const Checkpoint& checkpoint, const EngineOptions& options) {
  const ModelConfig& config = checkpoint.config;
  RequireAtMost("--threads", options.threads, kMaxThreads, "");
  RequireAtMost("--chunk", options.chunk, kMaxChunk, "");
  RequireAtMost("--context", options.context, config.max_positions, ", the model's limit");

  Setup setup;
  Limits& limits = setup.limits;
  limits.context = options.context > 0 ? options.context : config.max_positions;
  limits.context_is_the_models = limits.context == config.max_positions;
  limits.vocab_size = config.per_layer_width > 0
                          ? std::min(config.vocab_size, config.per_layer_vocab_size)
                          : config.vocab_size;
  limits.window = config.window;
  limits.chunk = options.chunk > 0 ? options.chunk : kDefaultChunk;
  limits.max_wanted =
      std::min(limits.chunk, options.logit_rows > 0 ? options.logit_rows : kDefaultLogitRows);

  const BackendOptions backend_options = {
      .precision = options.precision,
      .threads = ThreadCount(options),
      .max_rows = limits.chunk,
      .max_wanted = limits.max_wanted,
      .max_positions = limits.context,
      .split_attention = SplitAttentionIsOn(),
      .eight_bit_kv = KvIsEightBit(options),
      .profile = options.profile || options.replay_cores > 0,
      .replay_cores = options.replay_cores,
      .isa = options.isa.empty() ? std::string(Environment("CULET_ISA")) : options.isa,
      .packed_copy = {options.cache_folder.empty() ? "" : options.cache_folder / "packed",
                      checkpoint.identity},
  };
  setup.backend = MakeBackend(options.device, BuildTextTower(checkpoint), backend_options);

  const Requirements needs = setup.backend->Measure();
  const size_t budget =
      options.memory_bytes > 0
          ? options.memory_bytes
          : static_cast<size_t>(kShareOfFreeMemory * static_cast<double>(AvailableMemory()));
  limits.page_bytes = needs.page_bytes;
  limits.kv_budget_bytes = budget - std::min(budget, needs.weight_bytes + needs.scratch_bytes);

  const PerKind<int> pages = PeakPages(limits.context, limits.window, limits.chunk, 0);
  setup.footprint = {
      .isa = setup.backend->Name(),
      .threads = backend_options.threads,
      .context = limits.context,
      .weight_bytes = needs.weight_bytes,
      .scratch_bytes = needs.scratch_bytes,
      .sliding_kv_bytes = pages.sliding * needs.page_bytes.sliding,
      .global_kv_bytes = pages.global * needs.page_bytes.global,
      .budget_bytes = budget,
      .context_in_budget = limits.LongestInBudget(),
  };
  return setup;
}

}  // namespace culet
