#include "engine/schedule/step_pacer.h"

#include <algorithm>

namespace culet {

StepPacer::StepPacer(const ModelConfig& config) {
  constexpr double kAttentionWeight = 2;  // Its numbers are twice as wide as a product's.
  const double hidden = config.hidden;
  for (int index = 0; index < std::ssize(config.layers); ++index) {
    const LayerConfig& layer = config.layers[index];
    const double mlp = layer.ffn_width + 1.0 * config.active_experts * config.expert_width;
    const double heads = 1.0 * layer.head_dim * (config.heads + layer.kv_heads);
    const double each_key = kAttentionWeight * 2 * config.heads * layer.head_dim;
    wanted_.fixed +=
        hidden * (2 * heads + 3 * mlp) + (layer.sliding ? each_key * config.window : 0);
    wanted_.by_position += layer.sliding ? 0 : each_key;
    if (index == 0 || index < config.first_shared_layer) plain_ = wanted_;
  }
  wanted_.fixed += hidden * config.vocab_size;
}

double StepPacer::RowWork(int position, bool wants_logits) const {
  const MultiplyAdds& row = wants_logits ? wanted_ : plain_;
  return (row.fixed + row.by_position * position) / plain_.fixed;
}

// Part of a step's time does not depend on its prompt rows, so scaling up from a short step errs on
// the safe side, and such a step is no reason to allow less.
void StepPacer::Record(double work, double seconds) {
  if (work <= 0 || seconds <= 0) return;
  const double scaled = work * kPacedStepSeconds / seconds;
  allowance_ = std::max(scaled, seconds > kPacedStepSeconds ? kLeastAllowance : allowance_);
}

}  // namespace culet
