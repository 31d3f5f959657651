#include "model/vision.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "model/encoder_writer.h"

namespace culet {
namespace {

constexpr int kTokenSide = kVisionPatchSide * kVisionPoolSide;  // Pixels.
constexpr float kEmbedderEpsilon = 1e-5F;

class VisionWriter : EncoderWriter {
 public:
  VisionWriter(const VisionConfig& config, const EncoderWeights& weights)
      : EncoderWriter(weights, config.norm_epsilon, "vision", /*eight_bits_suffice=*/true),
        config_(config) {}

  // A row is a patch of 16 x 16, and the nine of a soft token are adjacent.
  Program Tower() {
    const Value p = ops().Input(RowSet::kAll, config_.PatchValues());
    Value h = AddPositions(Linear(ops().Affine(p, {-0.5F}, {2}), "input_proj"));
    for (int layer = 0; layer < config_.layers; ++layer) {
      EnterLayer(layer);
      h = ops().Add(h, Norm(Attention(Norm(h, "input_layernorm")), "post_attention_layernorm"));
      const Value m = Norm(h, "pre_feedforward_layernorm");
      const Value fed = GatedFeedForward(m, "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj");
      h = ops().Add(h, Norm(fed, "post_feedforward_layernorm"));
      LeaveLayer();
    }
    constexpr int kPooled = kVisionPoolSide * kVisionPoolSide;
    Value z = ops().PoolRows(h, kPooled, std::sqrt(static_cast<float>(config_.width)) / kPooled);
    if (config_.standardise) {
      std::vector<float> shift = Floats("std_bias");
      for (float& bias : shift) bias = -bias;
      z = ops().Affine(z, shift, Floats("std_scale"));
    }
    return Project(z);
  }

  // A row is a patch of 48 x 48, and becomes a soft token by itself.
  Program Embedder() {
    const Value p = ops().Input(RowSet::kAll, config_.PatchValues());
    const Value dense = AddBias(Linear(LayerNorm(p, "patch_ln1"), "patch_dense"), "patch_dense");
    return Project(LayerNorm(AddPositions(LayerNorm(dense, "patch_ln2")), "pos_norm"));
  }

 private:
  Value Attention(Value a) {
    // Each half of a head turns by itself: the first by x, and the second by y.
    const Rope rope{.head_dim = config_.head_dim / 2,
                    .pairs = config_.head_dim / 4,
                    .theta = config_.rope_theta,
                    .axes = 2};
    auto [q, k, v] = Linears<3>(a, {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"});
    q = ops().Rotate(Norm(q, "self_attn.q_norm"), rope);
    k = ops().Rotate(Norm(k, "self_attn.k_norm"), rope);
    v = ops().NormWithoutGain(v, config_.head_dim);
    return Linear(ops().MutualAttention(q, k, v, config_.head_dim), "self_attn.o_proj");
  }

  Value AddPositions(Value h) {
    const Value x =
        ops().Lookup(RowSet::kAll, Weight("position_x"), 0, config_.width, 1, LookupKey::kX);
    const Value y =
        ops().Lookup(RowSet::kAll, Weight("position_y"), 0, config_.width, 1, LookupKey::kY);
    return ops().Add(h, ops().Add(x, y));
  }

  Value LayerNorm(Value x, std::string_view part) {
    return AddBias(ops().LayerNorm(x, Floats(part), kEmbedderEpsilon), part);
  }

  const VisionConfig& config_;
};

// Along the side of one soft token.
int PatchesAlong(const VisionConfig& config) {
  return config.kind == VisionKind::kTower ? kVisionPoolSide : 1;
}

}  // namespace

Program BuildVisionEncoder(const VisionConfig& config, const EncoderWeights& weights) {
  VisionWriter writer(config, weights);
  return config.kind == VisionKind::kTower ? writer.Tower() : writer.Embedder();
}

EncoderStepSize VisionStepSize(const VisionConfig& config, int width, int height) {
  if (width <= 0 || height <= 0 || width % kTokenSide != 0 || height % kTokenSide != 0) {
    Fail("a picture for the vision encoder is {}x{}, but its sides must be multiples of {}", width,
         height, kTokenSide);
  }
  const int along = PatchesAlong(config);
  const int longest = config.positions / along * kTokenSide;
  if (std::max(width, height) > longest) {
    Fail(
        "a picture was resized to {}x{}, but this model has positions for sides of up to {} "
        "pixels; give it fewer image tokens, or crop it",
        width, height, longest);
  }
  const int tokens = width / kTokenSide * (height / kTokenSide);
  const int rows = tokens * along * along;
  return {{rows, tokens}, rows * (sizeof(StepRow) + sizeof(float) * config.PatchValues())};
}

EncoderStep VisionStep(const VisionConfig& config, int width, int height,
                       std::span<const uint8_t> pixels) {
  const StepSize size = VisionStepSize(config, width, height).step;
  const size_t line = size_t{3} * width;
  if (pixels.size() != line * height) {
    Fail("a picture of {}x{} has {} bytes, but should have {}", width, height, pixels.size(),
         line * height);
  }
  const int along = PatchesAlong(config);
  const size_t side = kTokenSide / along;
  const int columns = width / kTokenSide;

  EncoderStep encoder;
  Step& step = encoder.step;
  step.rows.reserve(size.rows);
  float* out = encoder.AddInput(pixels.size());
  for (int token = 0; token < size.wanted; ++token) {
    step.wanted.push_back(token * along * along);
    for (int patch = 0; patch < along * along; ++patch) {
      const int x = token % columns * along + patch % along;
      const int y = token / columns * along + patch / along;
      step.rows.push_back({.x = x, .y = y});
      for (size_t row = y * side; row < (y + 1) * side; ++row) {
        for (const uint8_t value : pixels.subspan(row * line + x * side * 3, side * 3)) {
          *out++ = static_cast<float>(value) * (1.0F / 255);
        }
      }
    }
  }
  return encoder;
}

}  // namespace culet
