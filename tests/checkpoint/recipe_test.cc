#include "checkpoint/tensors/recipe.h"

#include <gtest/gtest.h>

#include <set>

#include "checkpoint/synthetic/synthetic.h"

namespace culet {
namespace {

Checkpoint FloatModel(const std::string& identity) {
  const LayerConfig layer = {
      .head_dim = 32, .kv_heads = 1, .ffn_width = 48, .rope = {.theta = 1e4, .rotated_pairs = 16}};
  const ModelConfig config = {
      .vocab_size = 8, .hidden = 64, .heads = 1, .layers = {layer}, .first_shared_layer = 1};
  Checkpoint checkpoint = SyntheticCheckpoint(config, Format::kBf16, Format::kBf16, 1);
  checkpoint.identity = identity;
  return checkpoint;
}

Checkpoint Quantised(Checkpoint checkpoint, Recipe recipe) {
  Quantise(checkpoint, recipe);
  return checkpoint;
}

// Or a run would map the packed copy of another.
TEST(Recipe, GivesACheckpointAnIdentityOfItsOwn) {
  const std::set<std::string> identities = {"a", Quantised(FloatModel("a"), Recipe::kQ4).identity,
                                            Quantised(FloatModel("a"), Recipe::kQ8).identity,
                                            Quantised(FloatModel("b"), Recipe::kQ4).identity};
  EXPECT_EQ(identities.size(), 4U);
  EXPECT_EQ(Quantised(FloatModel(""), Recipe::kQ4).identity, "");
}

TEST(Recipe, CopiesNothingAndLeavesRowsThatHoldNoWholeBlocks) {
  const Checkpoint source = FloatModel("a");
  const Checkpoint quantised = Quantised(source, Recipe::kQ4);
  EXPECT_EQ(quantised.Get("layers.0.mlp.up_proj").format, Format::kQ4_0);
  EXPECT_EQ(quantised.Get("layers.0.mlp.down_proj").format, Format::kBf16);
  EXPECT_EQ(quantised.Get("embed_tokens").format, Format::kQ8_0);
  for (const auto& [name, tensor] : quantised.tensors)
    EXPECT_EQ(tensor.data, source.Get(name).data);
}

}  // namespace
}  // namespace culet
