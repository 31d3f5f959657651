// As small as each architecture can be: quick to run, and a file of it is mostly header.
#pragma once

#include "checkpoint/synthetic/synthetic.h"
#include "text/small_vocabulary.h"

namespace culet {

inline Vocabulary VocabularyWithAMerge() {
  Vocabulary vocabulary = SmallVocabulary();
  AddPieces(vocabulary, {"a", "b", "ab"});
  vocabulary.merges = {"a b"};
  return vocabulary;
}

inline ModelConfig SmallestConfig(bool experts) {
  ModelConfig config;
  config.vocab_size = static_cast<int>(VocabularyWithAMerge().pieces.size());
  config.hidden = 32;
  config.heads = 1;
  config.window = 16;
  config.max_positions = 2048;
  config.logit_softcap = 30;
  config.embedding_scale = 1;
  config.first_shared_layer = 2;
  if (experts) {
    config.experts = 2;
    config.active_experts = 1;
    config.expert_width = 32;
  } else {
    config.per_layer_width = 32;
    config.per_layer_vocab_size = config.vocab_size;
  }
  for (int layer = 0; layer < 2; ++layer) {
    config.layers.push_back({.sliding = layer == 0,
                             .head_dim = 32,
                             .kv_heads = 1,
                             .ffn_width = 32,
                             .kv_source = layer,
                             .k_equals_v = experts && layer == 1,
                             .rope = layer == 0 ? RopeConfig{1e4, 16} : RopeConfig{1e6, 4}});
  }
  return config;
}

inline Checkpoint SmallestModel(bool experts) {
  Checkpoint checkpoint =
      SyntheticCheckpoint(SmallestConfig(experts), Format::kQ4_0, Format::kQ4_0, 1);
  checkpoint.vocabulary = VocabularyWithAMerge();
  return checkpoint;
}

}  // namespace culet
