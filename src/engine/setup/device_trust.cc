#include "engine/setup/device_trust.h"

#include <algorithm>
#include <fstream>
#include <string>
#include <system_error>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "backend/device/device_backend.h"
#include "backend/device/devices.h"
#include "backend/device/plugin.h"
#include "base/error.h"
#include "base/file_size_limit.h"
#include "base/hash.h"
#include "checkpoint/synthetic/synthetic.h"
#include "engine/setup/device_comparison.h"
#include "model/text_tower.h"

namespace culet {
namespace {

// Raise it with any change to the check, so that devices take it again.
constexpr int kTrustVersion = 1;
constexpr int kMiniatureWidth = 256;  // Whole blocks of every format.
constexpr int kMiniatureTokens = 128;

// The first layer of each kind. Every expert is active, so that no rounding changes the choice.
ModelConfig MiniatureOf(const ModelConfig& full) {
  ModelConfig config = {.family = full.family,
                        .vocab_size = kMiniatureWidth,
                        .hidden = kMiniatureWidth,
                        .heads = full.heads,
                        .window = kMiniatureTokens / 2,
                        .max_positions = kMiniatureTokens,
                        .score_scale = full.score_scale};
  if (full.experts > 0) {
    config.experts = config.active_experts = 4;
    config.expert_width = kMiniatureWidth;
  }
  for (const bool sliding : {true, false}) {
    const auto found = std::ranges::find(full.layers, sliding, &LayerConfig::sliding);
    if (found == full.layers.end()) continue;
    LayerConfig& layer = config.layers.emplace_back(*found);
    layer.ffn_width = kMiniatureWidth;
    layer.kv_source = config.first_shared_layer++;
  }
  return config;
}

// Formats that keep their scales apart reach ggml as GGUF's.
Format FormatOn(const DeviceInfo& info, const Tensor& matrix) {
  return info.has_own_kernels || matrix.format < Format::kMlxAffine ? matrix.format : Format::kQ4_1;
}

std::string TrustRecord(const DeviceInfo& info, const ModelConfig& config, Format matrices,
                        Format head, const BackendOptions& options) {
  std::string record = fmt::format(
      "culet device check {}.{}\n{} ({}) through {}\n{}\n{} and {}, {} experts, {} attention\n",
      kTrustVersion, device::kPluginVersion, info.name, info.description, info.library,
      device::SoftwareIdentity(), FormatName(matrices), FormatName(head), config.experts,
      options.split_attention ? "fused" : "unfused");
  for (const LayerConfig& layer : config.layers) {
    record += fmt::format("{}/{} heads of {}\n", config.heads, layer.kv_heads, layer.head_dim);
  }
  return record;
}

void CompareOnMiniature(const device::Gpu& gpu, const Checkpoint& miniature,
                        const BackendOptions& user_options) {
  std::vector<TokenId> tokens(kMiniatureTokens);
  for (int i = 0; i < kMiniatureTokens; ++i) tokens[i] = (i * i + 7 * i) / 2 % kMiniatureWidth;
  const Exercise exercise(miniature.config, tokens);
  const Program program = BuildTextTower(miniature);
  const BackendOptions fast = exercise.Sized(
      {.threads = user_options.threads, .split_attention = user_options.split_attention});
  BackendOptions exact = fast;
  exact.precision = Precision::kExact;
  for (const StageVerdict& stage :
       Judge(exercise.Run(*MakeCpuBackend(program, exact)),
             exercise.Run(*MakeCpuBackend(program, fast)),
             exercise.Run(*device::MakeDeviceBackend(gpu, program, {}, fast)))) {
    if (stage.passed()) continue;
    Fail(
        "{0} disagrees with the CPU: in the {1} of a quick check its mean KL divergence is "
        "{2:.3g}, "
        "above {3:.3g}; `culet verify --device {0}` makes a full report",
        gpu.info.name, stage.name, stage.device.mean_kl, stage.gate);
  }
}

}  // namespace

void RequireTrust(const device::Gpu& gpu, const Checkpoint& checkpoint,
                  const BackendOptions& options, const std::filesystem::path& cache_folder) {
  const ModelConfig config = MiniatureOf(checkpoint.config);
  const Format matrices = FormatOn(gpu.info, checkpoint.Get("layers.0.mlp.gate_proj"));
  const Format head = FormatOn(gpu.info, checkpoint.Get("embed_tokens"));
  const std::string record = TrustRecord(gpu.info, config, matrices, head, options);
  const std::filesystem::path file = cache_folder / "devices" / Hasher().Add(record).FinishAsHex();
  std::error_code ignored;
  if (!cache_folder.empty() && std::filesystem::exists(file, ignored)) return;

  CompareOnMiniature(gpu, SyntheticCheckpoint(config, matrices, head, /*seed=*/1), options);
  if (cache_folder.empty()) return;
  // Its name is all that is read. If it cannot be written, the check is only made again.
  std::filesystem::create_directories(file.parent_path(), ignored);
  if (FitsFileSizeLimit(record.size())) std::ofstream(file) << record;
}

}  // namespace culet
