#include "checkpoint/tensors/tensor_binding.h"

#include <set>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/files/model_file.h"

namespace culet {
namespace {

// "layers.3.mlp.up_proj" of the name of any of that matrix's parts.
std::string_view ModuleOf(std::string_view name) {
  for (const std::string_view suffix :
       {".weight", ".scales", ".biases", ".weight_packed", ".weight_scale", ".weight_shape"}) {
    if (name.ends_with(suffix)) return name.substr(0, name.size() - suffix.size());
  }
  return name;
}

bool IsOfMediaTower(std::string_view name) {
  const auto holds = [name](std::string_view word) { return name.find(word) != name.npos; };
  return holds("vision") || holds("audio") || name.starts_with("v.") || name.starts_with("a.");
}

bool IsGateOrUpOfExperts(const TensorSpec& spec) {
  return spec.role == TensorRole::kExperts && !spec.name.ends_with("down_proj");
}

class Binder {
 public:
  Binder(const TensorSource& source, Checkpoint& checkpoint)
      : source_(source), checkpoint_(checkpoint), config_(checkpoint.config) {}

  void Bind(const TensorSpec& spec) {
    const std::string name = source_.NameOf(spec);
    if (const StoredTensor* stored = source_.files().Find(name)) {
      Shape shape = {spec.rows, spec.cols};
      if (spec.IsVector()) shape = {spec.cols};
      if (spec.role == TensorRole::kExperts) shape.insert(shape.begin(), config_.experts);
      Keep(spec, Take(*stored, shape), 0, spec.rows);
    } else if (!BindFusedExperts(spec) && !BindFusedAttention(spec) && !spec.optional) {
      Fail("{}: tensor {} is missing{}", checkpoint_.path.string(), name,
           IsGateOrUpOfExperts(spec) ? ", and so is that layer's " + source_.FusedExpertsName()
                                     : "");
    }
  }

  // The first E2B and E4B files carry keys and values that their KV-shared layers never use.
  void ExcuseDeadTensors() {
    ModelConfig unshared = config_;
    ShareKeysAndValues(unshared, 0);
    for (const TensorSpec& spec : ExpectedTensors(unshared)) {
      if (spec.layer >= config_.first_shared_layer) used_.emplace(ModuleOf(source_.NameOf(spec)));
    }
  }

  void ReportUnusedTensors() const {
    const std::string prefix = source_.LayerPrefix();
    std::vector<std::string_view> unused;
    for (const auto& [name, stored] : source_.files().tensors()) {
      if (!name.starts_with(prefix) || used_.contains(ModuleOf(name))) continue;
      if (name.ends_with(".bias")) {
        Fail("{}: tensor {} is a bias, and biases are not supported", stored.file->path().string(),
             Excerpt(name));
      }
      unused.push_back(name);
    }
    if (unused.empty()) return;
    Warn("{}: the model's configuration has no use for {} of the layers' tensors, such as {}",
         checkpoint_.path.string(), unused.size(), Excerpt(unused[0]));
  }

 private:
  Tensor Take(const StoredTensor& stored, const Shape& shape) {
    used_.emplace(ModuleOf(stored.name));
    return source_.Decode(stored, shape);
  }

  // The tensor's rows start at `first_row`; each expert's start `expert_stride` rows further on.
  void Keep(const TensorSpec& spec, const Tensor& whole, int64_t first_row, int64_t expert_stride) {
    if (spec.role != TensorRole::kExperts) {
      checkpoint_.tensors.emplace(spec.name, whole.Rows(first_row, spec.rows));
      return;
    }
    for (int expert = 0; expert < config_.experts; ++expert) {
      checkpoint_.tensors.emplace(spec.ExpertName(expert),
                                  whole.Rows(first_row + expert * expert_stride, spec.rows));
    }
  }

  const StoredTensor* FindInLayer(int layer, const std::string& name) const {
    return source_.files().Find(fmt::format("{}{}.{}", source_.LayerPrefix(), layer, name));
  }

  bool BindFusedExperts(const TensorSpec& spec) {
    if (!IsGateOrUpOfExperts(spec)) return false;
    const StoredTensor* fused = FindInLayer(spec.layer, source_.FusedExpertsName());
    if (fused == nullptr) return false;
    Keep(spec, Take(*fused, {config_.experts, 2 * spec.rows, spec.cols}),
         spec.name.ends_with("up_proj") ? spec.rows : 0, 2 * spec.rows);
    return true;
  }

  bool BindFusedAttention(const TensorSpec& spec) {
    const bool is_k = spec.name.ends_with(".k_proj");
    const bool is_v = spec.name.ends_with(".v_proj");
    if (!is_k && !is_v && !spec.name.ends_with(".q_proj")) return false;
    const StoredTensor* fused = FindInLayer(spec.layer, source_.FusedAttentionName());
    if (fused == nullptr) return false;
    const LayerConfig& layer = config_.layers[spec.layer];
    const int64_t q_rows = int64_t{config_.heads} * layer.head_dim;
    const int64_t kv_rows = int64_t{layer.kv_heads} * layer.head_dim;
    Shape shape = {q_rows + (config_.layers[layer.kv_source].k_equals_v ? 1 : 2) * kv_rows,
                   spec.cols};
    if (layer.kv_source != spec.layer && fused->shape == Shape{q_rows, spec.cols})
      shape[0] = q_rows;
    Keep(spec, Take(*fused, shape), (is_k || is_v ? q_rows : 0) + (is_v ? kv_rows : 0), 0);
    return true;
  }

  const TensorSource& source_;
  Checkpoint& checkpoint_;
  const ModelConfig& config_;
  std::set<std::string, std::less<>> used_;  // Modules.
};

}  // namespace

void BindTensors(const TensorSource& source, Checkpoint& checkpoint) {
  Binder binder(source, checkpoint);
  for (const TensorSpec& spec : ExpectedTensors(checkpoint.config)) binder.Bind(spec);
  binder.ExcuseDeadTensors();
  binder.ReportUnusedTensors();
  checkpoint.storage.assign(source.files().files().begin(), source.files().files().end());
  for (const auto& file : source.files().files()) {
    checkpoint.identity += file->identity() + '\n';
    checkpoint.weight_files.push_back(file->path());
  }
  for (const auto& [name, stored] : source.files().tensors()) {
    if (IsOfMediaTower(name)) checkpoint.has_media_towers = true;
  }
  checkpoint.config.embedding_scale = EmbeddingScale(
      checkpoint.config.hidden, checkpoint.Get("embed_tokens").format == Format::kF32);
}

}  // namespace culet
