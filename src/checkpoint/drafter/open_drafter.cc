// A drafter from safetensors, MLX, llama.cpp's GGUF or ik_llama.cpp's.
#include <algorithm>
#include <cstring>
#include <optional>
#include <string>

#include "base/error.h"
#include "checkpoint/drafter/drafter.h"
#include "checkpoint/files/folder_quantisation.h"
#include "checkpoint/files/gguf.h"
#include "checkpoint/files/model_file.h"
#include "checkpoint/files/safetensors.h"
#include "checkpoint/open/containers.h"

namespace culet {
namespace {

// The tensors that only a drafter has.
struct OwnNames {
  std::string_view pre_projection;
  std::string_view post_projection;
  std::string_view centroids;
  std::string_view ordering;
};

constexpr OwnNames kFolderNames = {"pre_projection.weight", "post_projection.weight",
                                   "masked_embedding.centroids.weight",
                                   "masked_embedding.token_ordering"};
constexpr OwnNames kLlamaNames = {"nextn.pre_projection.weight", "nextn.post_projection.weight",
                                  "masked_embd_centroids.weight", "masked_embd_ordering"};
constexpr OwnNames kIkNames = {"mtp_pre_proj.weight", "mtp_post_proj.weight",
                               "mtp_centroids.weight", "mtp_token_ordering.weight"};

constexpr int kUsualClusters = 2048;
constexpr int kUsualActiveClusters = 32;
constexpr IntRange kAnyWidth = {1, kMaxWidth};
constexpr IntRange kAnyCount = {1, kMaxVocabSize};

// What the files say, before it is held against the target.
struct DrafterFiles {
  std::filesystem::path path;
  std::string container;
  std::string model_type;
  DrafterGeometry geometry;
  float norm_epsilon = 0;
  int target_hidden = 0;
  int vocab_size = 0;
  int window = 0;
  OwnNames names;
  TensorFiles tensors;
  std::optional<FolderQuantisation> quantisation;  // Of a folder.
};

[[noreturn]] void RefuseType(std::string_view type, std::string_view expected) {
  Fail("it is a \"{}\" model, not a drafter; {} takes one of the type {}, or lookup, or off",
       Excerpt(type), Spell("draft"), expected);
}

std::vector<bool> LayerKinds(const ConfigKeys& text) {
  std::vector<bool> sliding;
  for (const std::string& type : text.Strings("layer_types")) {
    if (type != "sliding_attention" && type != "full_attention") {
      text.Refuse("layer_types", "must hold only sliding_attention and full_attention");
    }
    sliding.push_back(type == "sliding_attention");
  }
  if (std::ssize(sliding) != text.Int("num_hidden_layers", {1, kMaxLayers})) {
    text.Refuse("layer_types", "must have an entry for each layer");
  }
  return sliding;
}

void ReadConfig(const ConfigKeys& root, DrafterFiles& files) {
  files.model_type = root.String("model_type");
  if (files.model_type != "gemma4_assistant" && files.model_type != "gemma4_unified_assistant") {
    RefuseType(files.model_type, "gemma4_assistant or gemma4_unified_assistant");
  }
  const ConfigKeys text = root.Section("text_config");
  files.geometry = {.hidden = text.Int("hidden_size", kAnyWidth),
                    .ffn_width = text.Int("intermediate_size", kAnyWidth),
                    .heads = text.Int("num_attention_heads", {1, kMaxHeads}),
                    .sliding = LayerKinds(text)};
  if (root.Bool("use_ordered_embeddings", false)) {
    files.geometry.clusters = root.Int("num_centroids", kAnyCount, kUsualClusters);
    files.geometry.active_clusters =
        root.Int("centroid_intermediate_top_k", kAnyCount, kUsualActiveClusters);
  }
  files.norm_epsilon = static_cast<float>(text.Number("rms_norm_eps", 1e-6));
  files.target_hidden = root.Int("backbone_hidden_size", kAnyWidth);
  files.vocab_size = text.Int("vocab_size", kAnyCount);
  files.window = text.Int("sliding_window", {1, kMaxPositions});
  files.quantisation.emplace(root);
}

DrafterFiles ReadFolder(const ModelFiles& found) {
  DrafterFiles files = {.path = found.folder, .container = "safetensors", .names = kFolderNames};
  const std::filesystem::path config = found.folder / "config.json";
  const ConfigKeys root = ConfigKeys::FromFile(config);
  InFile(config, [&] { ReadConfig(root, files); });
  for (const std::filesystem::path& path : found.weights) {
    if (ReadSafetensors(path, files.tensors) == "mlx") files.container = "MLX";
  }
  return files;
}

// Converters write a list where layers may differ, though a drafter's do not.
int OneForAllLayers(const ConfigKeys& keys, std::string_view key, IntRange range) {
  const std::vector<int> values = keys.Ints(key, range);
  if (values.empty()) return keys.Int(key, range);
  if (std::ranges::count(values, values[0]) != std::ssize(values)) {
    keys.Refuse(key, "must be the same in all layers");
  }
  return values[0];
}

int RowsOf(const TensorFiles& tensors, std::string_view name) {
  const StoredTensor* matrix = tensors.Find(name);
  if (matrix == nullptr) Fail("tensor {} is missing", name);
  if (matrix->shape.size() != 2 || matrix->shape[0] < 1 || matrix->shape[0] > kMaxVocabSize) {
    Fail("tensor {} has the shape {}; expected a matrix", name, ShapeText(matrix->shape));
  }
  return static_cast<int>(matrix->shape[0]);
}

// The dialects name the target's width differently, so it is taken from a tensor.
void ReadKeys(const ConfigKeys& all_keys, DrafterFiles& files) {
  files.model_type = all_keys.String("general.architecture");
  if (files.model_type != "gemma4-assistant" && files.model_type != "gemma4_mtp") {
    RefuseType(files.model_type, "gemma4-assistant or gemma4_mtp");
  }
  files.names = files.model_type == "gemma4_mtp" ? kIkNames : kLlamaNames;
  const ConfigKeys keys = all_keys.Under(files.model_type + ".");
  const std::vector<int> sliding = keys.Ints("attention.sliding_window_pattern", {0, 1});
  if (std::ssize(sliding) != keys.Int("block_count", {1, kMaxLayers})) {
    keys.Refuse("attention.sliding_window_pattern", "must have an entry for each layer");
  }
  files.geometry = {.hidden = keys.Int("embedding_length", kAnyWidth),
                    .ffn_width = OneForAllLayers(keys, "feed_forward_length", kAnyWidth),
                    .heads = OneForAllLayers(keys, "attention.head_count", {1, kMaxHeads}),
                    .sliding = {sliding.begin(), sliding.end()}};
  if (keys.Bool("use_ordered_embeddings", files.tensors.Find(files.names.centroids) != nullptr)) {
    files.geometry.clusters = RowsOf(files.tensors, files.names.centroids);
    files.geometry.active_clusters = keys.Int("centroid_top_k", kAnyCount, kUsualActiveClusters);
  }
  files.norm_epsilon = static_cast<float>(keys.Number("attention.layer_norm_rms_epsilon", 1e-6));
  files.target_hidden = RowsOf(files.tensors, files.names.post_projection);
  files.vocab_size = RowsOf(files.tensors, "token_embd.weight");
  files.window = keys.Int("attention.sliding_window", {1, kMaxPositions});
}

DrafterFiles ReadGgufFile(const std::filesystem::path& path) {
  Gguf gguf = ReadGguf(path);
  DrafterFiles files = {.path = gguf.path, .container = "GGUF", .tensors = std::move(gguf.files)};
  InFile(files.path, [&] { ReadKeys(gguf.keys, files); });
  return files;
}

void RequireSame(std::string_view what, int drafters, int models) {
  if (drafters == models) return;
  Fail("it was made for a model whose {} is {}, but this one's is {}", what, drafters, models);
}

// Head sizes are not in the list: the shapes of the tensors answer for them.
DrafterCheckpoint FitTo(const Checkpoint& target, const DrafterFiles& files) {
  try {
    RequireSame("hidden size", files.target_hidden, target.config.hidden);
    RequireSame("vocabulary", files.vocab_size, target.config.vocab_size);
    RequireSame("sliding window", files.window, target.config.window);
    return DescribeDrafter(target.config, files.geometry);
  } catch (const Error& error) {
    Fail("the drafter {} does not fit {}: {}; name that model's own drafter, or use {}",
         files.path.string(), target.path.string(), error.what(), Spell("draft", "lookup"));
  }
}

std::string StoredName(const DrafterFiles& files, const TensorSpec& spec) {
  if (spec.name == "pre_projection") return std::string(files.names.pre_projection);
  if (spec.name == "post_projection") return std::string(files.names.post_projection);
  if (spec.name == "centroids") return std::string(files.names.centroids);
  if (!files.quantisation) return spec.gguf_name;
  if (spec.name == "lm_head") return "lm_head.weight";
  return "model." + spec.name + (spec.role == TensorRole::kScale ? "" : ".weight");
}

const StoredTensor& Require(const DrafterFiles& files, std::string_view name) {
  const StoredTensor* stored = files.tensors.Find(name);
  if (stored == nullptr) Fail("{}: tensor {} is missing", files.path.string(), name);
  return *stored;
}

void Bind(const DrafterFiles& files, const TensorSpec& spec, Checkpoint& stack) {
  const std::string name = StoredName(files, spec);
  if (spec.optional && files.tensors.Find(name) == nullptr) return;
  const StoredTensor& stored = Require(files, name);
  const Shape shape = spec.IsVector() ? Shape{spec.cols} : Shape{spec.rows, spec.cols};
  stack.tensors.emplace(spec.name, files.quantisation
                                       ? files.quantisation->Decode(files.tensors, stored, shape)
                                       : stored.View(shape));
}

std::vector<int64_t> ReadIntegers(const StoredTensor& stored, int count) {
  if (stored.type != "I32" && stored.type != "I64") {
    Fail("tensor {} has the type {}; expected I32 or I64", stored.name, Excerpt(stored.type));
  }
  // The containers' readers check the extent only of what they can decode.
  const size_t width = stored.type == "I64" ? 8 : 4;
  const std::span<const std::byte> file = stored.file->bytes();
  if (static_cast<size_t>(file.data() + file.size() - stored.data) < width * count) {
    Fail("it is truncated within tensor {}; download it again", stored.name);
  }
  std::vector<int64_t> values(count);
  for (int i = 0; i < count; ++i) std::memcpy(&values[i], stored.data + width * i, width);
  return values;
}

// The file lists the tokens by cluster, or, in ik_llama.cpp's dialect, each token's cluster.
std::vector<TokenId> ClusterTokens(const StoredTensor& stored, int vocab_size, int clusters) {
  const std::vector<int64_t> values = ReadIntegers(stored, vocab_size);
  const bool names_clusters = clusters < vocab_size && std::ranges::max(values) < clusters;
  const int groups = names_clusters ? clusters : vocab_size;
  const int group_size = vocab_size / groups;
  std::vector<int> counts(groups);
  std::vector<TokenId> tokens(vocab_size);
  for (int i = 0; i < vocab_size; ++i) {
    const int64_t value = values[i];
    if (value < 0 || value >= groups || counts[value] == group_size) {
      Fail("tensor {} must put each token in one of {} equal clusters, but its entry {} is {}",
           stored.name, clusters, i, value);
    }
    const int64_t place = names_clusters ? value * group_size + counts[value] : i;
    tokens[place] = names_clusters ? i : static_cast<TokenId>(value);
    ++counts[value];
  }
  return tokens;
}

}  // namespace

DrafterCheckpoint OpenDrafter(const std::filesystem::path& path, const Checkpoint& target) {
  const ModelFiles found = LocateModel(path, true);
  const DrafterFiles files = found.gguf.empty() ? ReadFolder(found) : ReadGgufFile(found.gguf);
  if (!(files.norm_epsilon > 0)) {
    Fail("{}: the norms' epsilon must be positive, but is {}", files.path.string(),
         files.norm_epsilon);
  }
  DrafterCheckpoint drafter = FitTo(target, files);
  Checkpoint& stack = drafter.stack;
  stack.path = files.path;
  stack.container = files.container;
  stack.config.model_type = files.model_type;
  stack.config.norm_epsilon = files.norm_epsilon;
  for (const TensorSpec& spec : ExpectedTensors(drafter)) Bind(files, spec, stack);
  if (const int clusters = drafter.geometry.clusters; clusters > 0) {
    const StoredTensor& ordering = Require(files, files.names.ordering);
    ordering.RequireShape({files.vocab_size});
    drafter.cluster_tokens =
        InFile(files.path, [&] { return ClusterTokens(ordering, files.vocab_size, clusters); });
  }
  for (const auto& file : files.tensors.files()) {
    stack.storage.push_back(file);
    stack.identity += file->identity() + '\n';
    stack.weight_files.push_back(file->path());
  }
  return drafter;
}

}  // namespace culet
