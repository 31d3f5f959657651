// open_checkpoint MODE PATH...
// Prints a line of JSON for each path: the checkpoint, or {"error": message}. The modes:
//   describe  DescribeCheckpoint
//   open      OpenCheckpoint, with the vocabulary's size only
//   read      also the vocabulary, and for each tensor the sum of value[i] * cos(i)
//   variant   VariantConfig of a name
#include <cmath>
#include <iostream>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/synthetic/synthetic.h"

namespace culet {
namespace {

Json ToJson(const ModelConfig& config) {
  Json json;
  json["family"] = config.family == Family::kGemma4 ? 4 : 3;
  json["model_type"] = config.model_type;
  json["vocab_size"] = config.vocab_size;
  json["hidden"] = config.hidden;
  json["heads"] = config.heads;
  json["window"] = config.window;
  json["max_positions"] = config.max_positions;
  json["norm_epsilon"] = config.norm_epsilon;
  json["score_scale"] = config.score_scale;
  json["logit_softcap"] = config.logit_softcap;
  json["embedding_scale"] = config.embedding_scale;
  json["bidirectional_images"] = config.bidirectional_images;
  json["first_shared_layer"] = config.first_shared_layer;
  json["per_layer"] = std::vector{config.per_layer_width, config.per_layer_vocab_size};
  json["experts"] = std::vector{config.experts, config.active_experts, config.expert_width};
  for (const LayerConfig& layer : config.layers) {
    Json& item = json["layers"].emplace_back();
    item["sliding"] = layer.sliding;
    item["head_dim"] = layer.head_dim;
    item["kv_heads"] = layer.kv_heads;
    item["ffn_width"] = layer.ffn_width;
    item["kv_source"] = layer.kv_source;
    item["k_equals_v"] = layer.k_equals_v;
    item["rope"] = {layer.rope.theta, layer.rope.rotated_pairs, layer.rope.position_divisor};
  }
  return json;
}

double Fingerprint(const Tensor& tensor) {
  std::vector<float> values(tensor.cols);
  double sum = 0;
  double index = 0;
  for (int64_t row = 0; row < tensor.rows; ++row) {
    DecodeRow(tensor, row, 0, values);
    for (const float value : values) sum += value * std::cos(index++);
  }
  return sum;
}

Json ToJson(const Vocabulary& vocabulary, bool whole) {
  Json json;
  json["size"] = vocabulary.pieces.size();
  if (!whole) return json;
  json["pieces"] = vocabulary.pieces;
  json["merges"] = vocabulary.merges;
  json["scores"] = vocabulary.scores;
  constexpr const char* kKinds[] = {"normal", "control", "literal", "byte", "unused"};
  for (const PieceKind kind : vocabulary.kinds)
    json["kinds"].push_back(kKinds[static_cast<int>(kind)]);
  return json;
}

Json ToJson(const Checkpoint& checkpoint, bool read) {
  Json json;
  json["container"] = checkpoint.container;
  json["config"] = ToJson(checkpoint.config);
  const GenerationDefaults& generation = checkpoint.generation;
  json["sampling"] = {generation.temperature, generation.top_k, generation.top_p};
  json["stop_ids"] = generation.stop_ids;
  json["suppress_ids"] = generation.suppress_ids;
  json["chat_template"] = checkpoint.chat_template;
  json["vocabulary"] = checkpoint.vocabulary ? ToJson(*checkpoint.vocabulary, read) : Json();
  if (checkpoint.Has("norm")) json["first_gain"] = checkpoint.NormGain("norm")[0];
  Json::object_t tensors;
  tensors.reserve(checkpoint.tensors.size());
  for (const auto& [name, tensor] : checkpoint.tensors) {
    Json item;
    item["format"] = FormatName(tensor);
    item["shape"] = std::vector{tensor.rows, tensor.cols};
    if (read) item["fingerprint"] = Fingerprint(tensor);
    tensors.emplace_back(name, std::move(item));
  }
  json["tensors"] = std::move(tensors);
  return json;
}

Json Report(const std::string& mode, const std::string& path) {
  std::vector<std::string> warnings;
  SetLogSink([&](LogLevel, std::string_view message) { warnings.emplace_back(message); });
  Json json;
  try {
    if (mode == "variant") {
      json["config"] = ToJson(VariantConfig(path));
    } else {
      json = ToJson(mode == "describe" ? DescribeCheckpoint(path) : OpenCheckpoint(path),
                    mode == "read");
    }
  } catch (const Error& error) {
    json["error"] = error.what();
  }
  SetLogSink({});
  json["warnings"] = warnings;
  return json;
}

}  // namespace
}  // namespace culet

int main(int argc, char** argv) {
  try {
    for (int i = 2; i < argc; ++i)
      std::cout << culet::DumpJson(culet::Report(argv[1], argv[i])) << '\n';
  } catch (const std::exception& error) {
    std::cerr << "not an Error: " << error.what() << '\n';
    return 1;
  }
}
