#include "checkpoint/synthetic/synthetic.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace culet {
namespace {

// E2B's pattern of layers, with experts too, at a small size.
ModelConfig TinyConfig() {
  ModelConfig config = VariantConfig("E2B");
  config.vocab_size = config.per_layer_vocab_size = 8;
  config.hidden = 512;
  config.heads = 1;
  config.per_layer_width = 32;
  config.experts = config.active_experts = 2;
  config.expert_width = 64;
  for (LayerConfig& layer : config.layers) layer.ffn_width = 256;
  return config;
}

TEST(SyntheticCheckpoint, UsesEachFormatWhereRowsAreWholeBlocks) {
  const Checkpoint checkpoint = SyntheticCheckpoint(TinyConfig(), Format::kQ4_K, Format::kQ8_0, 1);
  EXPECT_EQ(checkpoint.Get("embed_tokens").format, Format::kQ8_0);
  EXPECT_EQ(checkpoint.Get("embed_tokens_per_layer").format, Format::kQ8_0);
  EXPECT_EQ(checkpoint.Get("layers.3.mlp.down_proj").format, Format::kQ4_K);
  EXPECT_EQ(checkpoint.Get("layers.3.experts.1.up_proj").format, Format::kQ4_K);
  EXPECT_EQ(checkpoint.Get("layers.3.experts.1.down_proj").format, Format::kF32);
  EXPECT_EQ(checkpoint.config.embedding_scale, 22.625F);
}

TEST(SyntheticCheckpoint, HoldsOnlyWhatTheConfigCallsFor) {
  const Checkpoint checkpoint = SyntheticCheckpoint(TinyConfig(), Format::kQ4_0, Format::kF32, 1);
  EXPECT_TRUE(checkpoint.Has("layers.14.self_attn.v_proj"));
  EXPECT_TRUE(checkpoint.Has("layers.34.layer_scalar"));
  EXPECT_FALSE(checkpoint.Has("lm_head"));
  EXPECT_THROW(checkpoint.Get("layers.15.self_attn.k_proj"), Error);
  EXPECT_THROW(checkpoint.Vector("embed_tokens"), Error);
  EXPECT_FLOAT_EQ(checkpoint.config.embedding_scale, 22.627417F);
}

TEST(SyntheticCheckpoint, DependsOnTheSeedAlone) {
  const auto gains = [](uint64_t seed, const char* name) {
    return SyntheticCheckpoint(TinyConfig(), Format::kQ4_0, Format::kQ4_0, seed).NormGain(name);
  };
  EXPECT_EQ(gains(1, "norm"), gains(1, "norm"));
  EXPECT_NE(gains(1, "norm"), gains(2, "norm"));
  EXPECT_NE(gains(1, "norm"), gains(1, "layers.0.input_layernorm"));
}

}  // namespace
}  // namespace culet
