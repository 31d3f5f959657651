#include "checkpoint/encoders/encoder_binding.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/files/model_file.h"
#include "checkpoint/files/rearrange.h"

namespace culet {
namespace {

using enum EncoderRole;

// A dump of the 12B's state has the names that transformers uses in memory, and some conversions
// unwrap the linears that have no bounds.
constexpr std::pair<std::string_view, std::string_view> kOtherSpellings[] = {
    {"", ""},
    {"vision_embedder.", "embed_vision."},
    {"embed_vision.", "embed_vision.multimodal_embedder."},
    {".linear.weight", ".weight"}};

Tensor Reshaped(Tensor tensor, const EncoderSpec& spec) {
  tensor.rows = spec.rows;
  tensor.cols = spec.cols;
  return tensor;
}

OwnedTensor Softplus(const Tensor& vector) {
  std::vector<float> values(vector.cols);
  DecodeRow(vector, 0, 0, values);
  for (float& value : values) {
    const double x = value;
    value = static_cast<float>(std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))));
  }
  return OwnedFloats(std::move(values));
}

OwnedTensor ReadConvolution(const EncoderSpec& spec, const StoredTensor& stored) {
  const int64_t inputs = spec.cols / kConvolutionTaps;
  if (stored.shape != spec.gguf_shape && stored.shape == Shape{spec.rows, 3, 3, inputs}) {
    return {Reshaped(stored.View(stored.shape), spec)};
  }
  return TransposeEachRow(Reshaped(stored.View(spec.gguf_shape), spec), inputs);
}

class EncoderBinder {
 public:
  // `quantisation` is null for GGUF.
  EncoderBinder(const std::filesystem::path& path, const TensorFiles& files,
                const FolderQuantisation* quantisation)
      : files_(files), quantisation_(quantisation), weights_{.path = path} {}

  EncoderWeights Bind(std::span<const EncoderSpec> specs) && {
    for (const EncoderSpec& spec : specs) {
      const StoredTensor& stored = Take(is_gguf() ? spec.gguf_name : spec.folder_name);
      KeepEncoderTensor(spec, is_gguf() ? FromGguf(spec, stored) : FromFolder(spec, stored),
                        weights_);
      if (spec.clipped) weights_.clips.emplace(spec.name, ReadBounds(spec));
      NoteLayer(stored.name);
    }
    ReportUnusedTensors();
    weights_.identity = specs.back().gguf_name + '\n';  // Tells a file's two encoders apart.
    for (const auto& file : files_.files()) {
      weights_.storage.push_back(file);
      weights_.identity += file->identity() + '\n';
    }
    return std::move(weights_);
  }

 private:
  bool is_gguf() const { return quantisation_ == nullptr; }

  const StoredTensor& Take(const std::string& name) {
    const StoredTensor* stored = is_gguf() ? files_.Find(name) : FindInFolder(files_, name);
    if (stored == nullptr) Fail("{}: tensor {} is missing", weights_.path.string(), name);
    used_.insert(stored->name);
    return *stored;
  }

  static OwnedTensor FromGguf(const EncoderSpec& spec, const StoredTensor& stored) {
    if (spec.role == kConvolution) return ReadConvolution(spec, stored);
    const Tensor tensor = Reshaped(stored.View(spec.gguf_shape), spec);
    return spec.role == kPatch ? TransposeEachRow(tensor, 3) : OwnedTensor{tensor};
  }

  OwnedTensor FromFolder(const EncoderSpec& spec, const StoredTensor& stored) const {
    switch (spec.role) {
      case kConvolution:
        return ReadConvolution(spec, stored);
      case kDepthwise: {
        const Shape mlx = {spec.rows, spec.cols, 1};
        const Shape shape = stored.shape == mlx ? mlx : Shape{spec.rows, 1, spec.cols};
        return {Reshaped(stored.View(shape), spec)};
      }
      case kPositions:
        if (spec.folder_name.starts_with("vision_tower.")) return {stored.View(spec.gguf_shape)};
        return SeparateAlternateRows(stored.View({spec.rows / 2, 2, spec.cols}));
      case kSoftplus:
        return Softplus(stored.View({spec.cols}));
      default:
        if (spec.rows == 1) return {stored.View({spec.cols})};
        return {quantisation_->Decode(files_, stored, {spec.rows, spec.cols})};
    }
  }

  ClipBounds ReadBounds(const EncoderSpec& spec) {
    const std::string module =
        WithoutSuffix(is_gguf() ? spec.gguf_name : WithoutSuffix(spec.folder_name));
    ClipBounds bounds;
    for (const auto& [suffix, field] : kClipSuffixes) {
      DecodeRow(Take(module + std::string(suffix)).View({1}), 0, 0, {&(bounds.*field), 1});
    }
    if (!(bounds.input_min <= bounds.input_max) || !(bounds.output_min <= bounds.output_max)) {
      Fail("{}: it is damaged: {} is clipped to [{}, {}] and [{}, {}]; download it again",
           weights_.path.string(), module, bounds.input_min, bounds.input_max, bounds.output_min,
           bounds.output_max);
    }
    return bounds;
  }

  void NoteLayer(const std::string& name) {
    const std::string_view word = is_gguf() ? ".blk." : ".layers.";
    const size_t at = name.find(word);
    if (at != std::string::npos) layer_prefix_ = name.substr(0, at + word.size());
  }

  void ReportUnusedTensors() const {
    if (layer_prefix_.empty()) return;
    std::vector<std::string_view> unused;
    for (const auto& [name, stored] : files_.tensors()) {
      if (!name.starts_with(layer_prefix_) || used_.contains(name)) continue;
      const bool is_part = name.ends_with(".scales") || name.ends_with(".biases") ||
                           name.ends_with(".weight_scale") || name.ends_with(".weight_shape");
      if (!is_part) unused.push_back(name);
    }
    if (unused.empty()) return;
    Warn("{}: the encoder's configuration has no use for {} of its layers' tensors, such as {}",
         weights_.path.string(), unused.size(), Excerpt(unused[0]));
  }

  const TensorFiles& files_;
  const FolderQuantisation* quantisation_;
  EncoderWeights weights_;
  std::set<std::string, std::less<>> used_;
  std::string layer_prefix_;
};

}  // namespace

const StoredTensor* FindInFolder(const TensorFiles& files, std::string_view name) {
  for (const auto& [usual, other] : kOtherSpellings) {
    const size_t at = name.find(usual);
    if (at == name.npos) continue;
    const std::string spelt = std::string(name).replace(at, usual.size(), other);
    for (const std::string& whole : {"model." + spelt, spelt}) {
      if (const StoredTensor* stored = files.Find(whole + "_packed")) return stored;
      if (const StoredTensor* stored = files.Find(whole)) return stored;
    }
  }
  return nullptr;
}

EncoderWeights BindFolderEncoder(std::span<const EncoderSpec> specs,
                                 const std::filesystem::path& folder, const TensorFiles& files,
                                 const FolderQuantisation& quantisation) {
  return EncoderBinder(folder, files, &quantisation).Bind(specs);
}

EncoderWeights BindGgufEncoder(std::span<const EncoderSpec> specs,
                               const std::filesystem::path& path, const TensorFiles& files) {
  return EncoderBinder(path, files, nullptr).Bind(specs);
}

void KeepEncoderTensor(const EncoderSpec& spec, const OwnedTensor& tensor,
                       EncoderWeights& weights) {
  if (tensor.storage) weights.storage.push_back(tensor.storage);
  if (spec.role != kPositions) {
    weights.tensors.emplace(spec.name, tensor.view);
    return;
  }
  const int64_t positions = spec.rows / 2;
  weights.tensors.emplace("position_x", tensor.view.Rows(0, positions));
  weights.tensors.emplace("position_y", tensor.view.Rows(positions, positions));
}

}  // namespace culet
