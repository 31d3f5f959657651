#include "engine/setup/page_key.h"

#include <initializer_list>
#include <span>

#include "base/error.h"

namespace culet {

Digest PageKey(const Checkpoint& checkpoint, std::string_view page_format) {
  if (checkpoint.identity.empty()) {
    FailWrongCall("a disk cache needs a model that comes from files, to tell it from others");
  }
  Hasher hasher;
  hasher.AddNumber(std::ssize(checkpoint.identity)).Add(checkpoint.identity);
  hasher.AddNumber(std::ssize(page_format)).Add(page_format);
  const auto add = [&hasher](auto... numbers) {
    const std::initializer_list<double> values = {static_cast<double>(numbers)...};
    hasher.Add(std::span<const double>(values));
  };
  // A config can change while the weights' files stay as they are.
  const ModelConfig& config = checkpoint.config;
  add(static_cast<int>(config.family), config.hidden, config.heads, config.window,
      config.norm_epsilon, config.score_scale, config.embedding_scale, config.bidirectional_images,
      config.per_layer_width, config.experts, config.active_experts, config.expert_width,
      checkpoint.norm_gain_offset);
  for (const LayerConfig& layer : config.layers) {
    add(layer.sliding, layer.head_dim, layer.kv_heads, layer.ffn_width, layer.kv_source,
        layer.k_equals_v, layer.rope.theta, layer.rope.rotated_pairs, layer.rope.position_divisor);
  }
  return hasher.Finish();
}

}  // namespace culet
