// GGUF, safetensors and config.json.
#include <algorithm>

#include "base/mapped_file.h"
#include "base/text_file.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/synthetic.h"
#include "checkpoint/write_gguf.h"
#include "fuzz/target.h"
#include "text/small_vocabulary.h"
#include "text/tokenizer.h"

namespace culet {
namespace {

// A tensor that reaches past its file ends in one of its last row's bytes.
void DecodeLastRow(const Tensor& tensor) {
  if (tensor.rows == 0) return;
  std::vector<float> row(tensor.cols);
  DecodeRow(tensor, tensor.rows - 1, 0, row);
}

Vocabulary VocabularyWithAMerge() {
  Vocabulary vocabulary = SmallVocabulary();
  AddPieces(vocabulary, {"a", "b", "ab"});
  vocabulary.merges = {"a b"};
  return vocabulary;
}

// As small as each architecture can be, so that most mutations fall in the header.
ModelConfig SmallestConfig(bool experts) {
  ModelConfig config;
  config.vocab_size = static_cast<int>(VocabularyWithAMerge().pieces.size());
  config.hidden = 32;
  config.heads = 1;
  config.window = 16;
  config.max_positions = 64;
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

std::vector<std::string> GgufSeeds() {
  std::vector<std::string> seeds;
  ThreadPool pool(1);
  for (const bool experts : {false, true}) {
    Checkpoint checkpoint =
        SyntheticCheckpoint(SmallestConfig(experts), Format::kQ4_0, Format::kQ4_0, 1);
    checkpoint.vocabulary = VocabularyWithAMerge();
    const std::filesystem::path path = ScratchFolder() / "seed.gguf";
    WriteGguf(checkpoint, path, pool, [](uint64_t, uint64_t) {});
    seeds.emplace_back(MappedFile(path).text());
    std::filesystem::remove(path);
  }
  return seeds;
}

void RunGguf(std::string_view input) {
  const Checkpoint checkpoint = OpenCheckpoint(WriteScratchFile("model.gguf", input));
  for (const auto& [name, tensor] : checkpoint.tensors) DecodeLastRow(tensor);
  if (checkpoint.vocabulary) Tokenizer(*checkpoint.vocabulary).EncodeRaw("a é<turn|>");
}

std::vector<std::string> SafetensorsSeeds() {
  const std::string header = R"({"__metadata__":{"format":"pt"},
      "a":{"dtype":"F32","shape":[2,2],"data_offsets":[0,16]},
      "b":{"dtype":"BF16","shape":[1,2,2],"data_offsets":[16,24]},
      "c":{"dtype":"U32","shape":[],"data_offsets":[24,28]}})";
  std::string length;
  for (int byte = 0; byte < 8; ++byte) length += static_cast<char>(header.size() >> (8 * byte));
  return {length + header + std::string(28, '\1')};
}

void RunSafetensors(std::string_view input) {
  TensorFiles files;
  ReadSafetensors(WriteScratchFile("model.safetensors", input), files);
  for (const auto& [name, tensor] : files.tensors()) {
    Require(tensor.size <= input.size(), "a tensor lies within its file");
    if (tensor.format && !tensor.shape.empty()) DecodeLastRow(tensor.View(tensor.shape));
  }
}

std::vector<std::string> ConfigSeeds() {
  const std::filesystem::path google = CULET_SOURCE_DIR "/tests/data/google/configs";
  std::vector<std::string> seeds;
  for (const char* variant : {"E2B", "12B", "26B-A4B"}) {
    seeds.push_back(ReadTextFile(google / variant / "config.json") + '\0' +
                    ReadTextFile(google / variant / "generation_config.json"));
  }
  return seeds;
}

// config.json, a zero byte, generation_config.json.
void RunConfig(std::string_view input) {
  const auto [config, generation] = SplitAtZero(input);
  WriteScratchFile("config.json", config);
  WriteScratchFile("generation_config.json", generation.empty() ? "{}" : generation);
  DescribeCheckpoint(ScratchFolder());
}

}  // namespace

std::vector<FuzzTarget> CheckpointTargets() {
  return {{"gguf", GgufSeeds, RunGguf},
          {"safetensors", SafetensorsSeeds, RunSafetensors},
          {"config", ConfigSeeds, RunConfig}};
}

}  // namespace culet
