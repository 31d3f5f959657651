#include "checkpoint/folder_tensors.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "base/error.h"
#include "checkpoint/model_file.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/tensor_binding.h"

namespace culet {
namespace {

constexpr std::string_view kPrefixes[] = {"model.language_model.", "language_model.model.",
                                          "model."};

// What config.json says of quantisation. Bits and groups are left to the shapes, which settle them.
struct Quantisation {
  std::string mode = "affine";
  std::map<std::string, std::string, std::less<>> module_modes;

  const std::string& ModeOf(std::string_view module) const {
    const auto found = module_modes.find(module);
    return found == module_modes.end() ? mode : found->second;
  }
};

Quantisation ReadQuantisation(const Settings& root) {
  const Settings section =
      root.Section(root.Has("quantization") ? "quantization" : "quantization_config");
  if (section.Has("quant_method") && !root.Has("quantization")) {
    section.Refuse("quant_method", "that is not supported: use a BF16, MLX or GGUF release");
  }
  Quantisation quantisation = {.mode = section.String("mode", "affine")};
  for (const auto& [module, overrides] : section.Sections()) {
    quantisation.module_modes[module] = overrides.String("mode", "affine");
  }
  return quantisation;
}

bool HasTiedHead(const Settings& root) {
  return root.Bool("tie_word_embeddings",
                   root.Section("text_config").Bool("tie_word_embeddings", true));
}

std::string FindPrefix(const TensorFiles& files, const std::filesystem::path& folder) {
  for (const std::string_view prefix : kPrefixes) {
    if (files.Find(std::string(prefix) + "embed_tokens.weight") != nullptr)
      return std::string(prefix);
  }
  Fail("{}: tensor embed_tokens.weight is missing; looked under {}, {} and {}", folder.string(),
       kPrefixes[0], kPrefixes[1], kPrefixes[2]);
}

// How many `unit`s make `whole`, if that is one of `choices`.
std::optional<int> QuotientAmong(int64_t whole, int64_t unit, std::initializer_list<int> choices) {
  if (unit <= 0 || whole % unit != 0 || std::ranges::count(choices, whole / unit) == 0) {
    return std::nullopt;
  }
  return static_cast<int>(whole / unit);
}

class FolderSource : public TensorSource {
 public:
  FolderSource(const TensorFiles& files, std::string prefix, Quantisation quantisation)
      : TensorSource(files), prefix_(std::move(prefix)), quantisation_(std::move(quantisation)) {}

  std::string NameOf(const TensorSpec& spec) const override {
    if (spec.name == "lm_head") return Either("language_model.lm_head.weight", "lm_head.weight");
    std::string name = prefix_ + spec.name;
    if (spec.role == TensorRole::kScale) return name;
    if (spec.role != TensorRole::kExperts) return name + ".weight";
    return Either(std::string(name).insert(name.rfind('.'), ".switch_glu") + ".weight", name);
  }
  std::string LayerPrefix() const override { return prefix_ + "layers."; }
  std::string FusedExpertsName() const override { return "experts.gate_up_proj"; }
  std::string FusedAttentionName() const override { return "self_attn.qkv_proj.weight"; }

  Tensor Decode(const StoredTensor& stored, const Shape& shape) const override {
    const std::string module = stored.name.substr(0, stored.name.rfind(".weight"));
    if (stored.type != "U32" && files().Find(module + ".scales") == nullptr)
      return stored.View(shape);
    const std::string& mode = quantisation_.ModeOf(module);
    if (mode != "affine") {
      Fail(
          "{}: {} is quantised in MLX's mode {}, but only affine is supported: use a 4bit, 6bit or "
          "8bit release",
          stored.file->path().string(), module, Excerpt(mode));
    }
    const StoredTensor& scales = Companion(stored, module + ".scales");
    return DecodeAffine(stored, scales, Companion(stored, module + ".biases"), shape);
  }

 private:
  std::string Either(const std::string& first, const std::string& second) const {
    return files().Find(first) != nullptr ? first : second;
  }

  const StoredTensor& Companion(const StoredTensor& codes, const std::string& name) const {
    const StoredTensor* companion = files().Find(name);
    if (companion == nullptr) Fail("{}: tensor {} is missing", codes.file->path().string(), name);
    return *companion;
  }

  static Tensor DecodeAffine(const StoredTensor& codes, const StoredTensor& scales,
                             const StoredTensor& biases, Shape shape) {
    const int64_t cols = shape.back();
    const int64_t words = codes.shape.empty() ? 0 : std::min(codes.shape.back(), cols);
    const auto bits = QuotientAmong(32 * words, cols, {2, 3, 4, 5, 6, 8});
    const auto group =
        QuotientAmong(cols, scales.shape.empty() ? 0 : scales.shape.back(), {32, 64, 128});
    if (codes.type != "U32" || !bits || !group || scales.type != biases.type) {
      Fail(
          "{}: tensor {} is {} {} with {} scales {} and {} biases, which is not {} at 2, 3, 4, 5, "
          "6 "
          "or 8 bits in groups of 32, 64 or 128",
          codes.file->path().string(), codes.name, Excerpt(codes.type),
          Excerpt(ShapeText(codes.shape)), Excerpt(scales.type), Excerpt(ShapeText(scales.shape)),
          Excerpt(biases.type), ShapeText(shape));
    }
    shape.back() = words;
    codes.RequireShape(shape);
    shape.back() = cols / *group;
    const Tensor scale_view = scales.View(shape);
    const MlxGroups groups = {*bits, *group, scale_view.format, scale_view.data,
                              biases.View(shape).data};
    return {Format::kMlxAffine, scale_view.rows, cols, codes.data, groups, true};
  }

  std::string prefix_;
  Quantisation quantisation_;
};

}  // namespace

void BindFolderTensors(std::span<const std::filesystem::path> weights, const Settings& config_json,
                       Checkpoint& checkpoint) {
  const std::filesystem::path config_path = checkpoint.path / "config.json";
  Quantisation quantisation = InFile(config_path, [&] { return ReadQuantisation(config_json); });
  TensorFiles files;
  for (const std::filesystem::path& path : weights) {
    if (ReadSafetensors(path, files) == "mlx") checkpoint.container = "MLX";
  }
  BindTensors(FolderSource(files, FindPrefix(files, checkpoint.path), std::move(quantisation)),
              checkpoint);
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (tensor.format == Format::kMlxAffine) checkpoint.container = "MLX";
  }
  if (!checkpoint.Has("lm_head") &&
      !InFile(config_path, [&] { return HasTiedHead(config_json); })) {
    Fail("{}: tie_word_embeddings is false, but tensor lm_head.weight is missing",
         checkpoint.path.string());
  }
}

}  // namespace culet
