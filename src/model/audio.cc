#include "model/audio.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <string>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "model/encoder_writer.h"

namespace culet {
namespace {

// A row is one soft token throughout. So it starts as four mel frames, and is two steps of time
// after the first convolution.
constexpr int kRowFrames = 4;
constexpr int kRowHalves = 2;

int RowFeatures(const AudioConfig& config) {
  return config.kind == AudioKind::kConformer ? kRowFrames * kAudioMelBins : kAudioSamplesPerToken;
}

class AudioWriter : EncoderWriter {
 public:
  // Its weights keep their width: speech suffers from quantising them.
  AudioWriter(const AudioConfig& config, const EncoderWeights& weights)
      : EncoderWriter(weights, config.norm_epsilon, "audio"), config_(config) {}

  Program RawSamples() { return Project(ops().Input(RowSet::kAll, RowFeatures(config_))); }

  Program Conformer() {
    const Value mel = ops().Input(RowSet::kAll, RowFeatures(config_));
    const Value exists = ops().Input(RowSet::kAll, kRowHalves);
    const Value distances = ops().Input(RowSet::kAll, config_.width);

    // A step that the sound does not reach must be zero, as the second convolution's padding is.
    Value h = ops().MaskedRelu(Subsample(mel, "subsample.0.", kAudioMelBins, 1), exists);
    h = Subsample(h, "subsample.1.", kAudioMelBins / 2, config_.conv_channels[0]);
    h = Linear(ops().Clamp(h, {0, std::numeric_limits<float>::infinity()}), "input_proj");
    for (int layer = 0; layer < config_.layers; ++layer) {
      EnterLayer(layer);
      h = ops().Add(h, FeedForward(h, "feed_forward1."));
      h = ops().Add(h, Norm(Attention(Norm(h, "norm_pre_attn"), distances), "norm_post_attn"));
      h = ops().Add(h, Convolution(h));
      h = ops().Add(h, FeedForward(h, "feed_forward2."));
      h = Norm(h, "norm_out");
      LeaveLayer();
    }
    return Project(AddBias(Linear(h, "output_proj"), "output_proj"));
  }

 private:
  Value Subsample(Value x, const std::string& at, int frequencies, int channels) {
    x = ops().StridedConvolution(x, Transposed(at + "conv"), frequencies, channels);
    return ops().LayerNorm(x, Floats(at + "norm"), config_.norm_epsilon);
  }

  Value FeedForward(Value h, const std::string& at) {
    h = Linear(Norm(h, at + "pre_layer_norm"), at + "ffw_layer_1");
    h = Linear(ops().Activate(h, op::Activation::kSilu), at + "ffw_layer_2");
    std::vector<float> gain = Floats(at + "post_layer_norm");
    for (float& factor : gain) factor *= config_.residual_weight;
    return ops().Norm(h, std::move(gain));
  }

  Value Attention(Value x, Value distances) {
    const int head_dim = config_.width / config_.heads;
    std::vector<float> q_scale = Floats("self_attn.softplus_scale");
    for (float& factor : q_scale) {
      factor *= static_cast<float>(1 / (std::sqrt(head_dim) * std::numbers::ln2));
    }
    const auto k_scale = static_cast<float>(std::log1p(std::numbers::e) / std::numbers::ln2);

    const Value relative = Linear(distances, "self_attn.relative_k_proj");
    const auto [q, k, v] =
        Linears<3>(x, {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"});
    const Value attended = ops().BandedAttention({.q = ops().Affine(q, {}, q_scale),
                                                  .k = ops().Affine(k, {}, {k_scale}),
                                                  .v = v,
                                                  .relative = relative,
                                                  .head_dim = head_dim,
                                                  .band = config_.attention_keys,
                                                  .cap = config_.logit_cap});
    return Linear(attended, "self_attn.post");
  }

  Value Convolution(Value h) {
    const Value halves = Linear(Norm(h, "lconv1d.pre_layer_norm"), "lconv1d.linear_start");
    const Value u = ops().Activate(halves, op::Activation::kGlu);
    const Value c = ops().CausalConvolution(u, Transposed("lconv1d.depthwise_conv1d"));
    return Linear(ops().Activate(Norm(c, "lconv1d.conv_norm"), op::Activation::kSilu),
                  "lconv1d.linear_end");
  }

  const AudioConfig& config_;
};

// Row d is the sines of d times each frequency, then the cosines.
void WriteDistances(int count, int width, float* out) {
  const int half = width / 2;
  for (int distance = 0; distance < count; ++distance, out += width) {
    for (int i = 0; i < half; ++i) {
      const double angle = distance * std::pow(1e4, -1.0 * i / std::max(half - 1, 1));
      out[i] = static_cast<float>(std::sin(angle));
      out[half + i] = static_cast<float>(std::cos(angle));
    }
  }
}

}  // namespace

Program BuildAudioEncoder(const AudioConfig& config, const EncoderWeights& weights) {
  AudioWriter writer(config, weights);
  return config.kind == AudioKind::kConformer ? writer.Conformer() : writer.RawSamples();
}

EncoderStepSize AudioStepSize(const AudioConfig& config, size_t feature_count) {
  if (feature_count == 0)
    Fail("a piece of sound is too short to give a token; it needs over 10 ms");
  const auto rows = static_cast<int>(DivideUp(feature_count, RowFeatures(config)));
  const size_t floats =
      RowFeatures(config) + (config.kind == AudioKind::kConformer ? kRowHalves + config.width : 0);
  return {{rows, rows}, rows * (sizeof(StepRow) + sizeof(float) * floats)};
}

EncoderStep AudioStep(const AudioConfig& config, std::span<const float> features) {
  const int rows = AudioStepSize(config, features.size()).step.rows;
  EncoderStep encoder;
  for (int row = 0; row < rows; ++row) {
    encoder.step.rows.push_back({.position = row});
    encoder.step.wanted.push_back(row);
  }
  const auto add_input = [&](size_t width) { return encoder.AddInput(rows * width); };
  std::ranges::copy(features, add_input(RowFeatures(config)));
  if (config.kind == AudioKind::kConformer) {
    const size_t halves = DivideUp(features.size(), RowFeatures(config) / kRowHalves);
    std::fill_n(add_input(kRowHalves), halves, 1.0F);
    WriteDistances(std::min(rows, config.attention_keys), config.width, add_input(config.width));
  }
  return encoder;
}

}  // namespace culet
