#include "checkpoint/files/folder_quantisation.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "checkpoint/files/model_file.h"

namespace culet {
namespace {

constexpr std::pair<std::string_view, Format> kMicroscaledModes[] = {
    {"mxfp4", Format::kMlxMxfp4}, {"nvfp4", Format::kMlxNvfp4}, {"mxfp8", Format::kMlxMxfp8}};

constexpr std::string_view kOnlyW4A16 =
    "of compressed-tensors only w4a16 is supported: symmetric 4-bit weights in groups";

void RequireW4A16Scheme(const ConfigKeys& scheme) {
  for (const char* key : {"input_activations", "output_activations"}) {
    if (scheme.Has(key)) scheme.Refuse(key, kOnlyW4A16);
  }
  const ConfigKeys weights = scheme.Section("weights");
  if (weights.Number("num_bits", 8) != 4) weights.Refuse("num_bits", kOnlyW4A16);
  if (weights.String("type", "int") != "int") weights.Refuse("type", kOnlyW4A16);
  if (!weights.Bool("symmetric", true)) weights.Refuse("symmetric", kOnlyW4A16);
  if (weights.String("strategy", "group") != "group") weights.Refuse("strategy", kOnlyW4A16);
}

void RequireW4A16(const ConfigKeys& section) {
  if (section.String("format", "") != "pack-quantized") section.Refuse("format", kOnlyW4A16);
  for (const char* key : {"kv_cache_scheme", "transform_config"}) {
    if (!section.Section(key).Keys().empty()) section.Refuse(key, kOnlyW4A16);
  }
  if (section.Section("sparsity_config").String("format", "dense") != "dense") {
    section.Refuse("sparsity_config", kOnlyW4A16);
  }
  for (const auto& [name, scheme] : section.Section("config_groups").Sections()) {
    RequireW4A16Scheme(scheme);
  }
}

// How many `unit`s make `whole`, if that is one of `choices`.
std::optional<int> QuotientAmong(int64_t whole, int64_t unit, std::initializer_list<int> choices) {
  if (unit <= 0 || whole % unit != 0 || std::ranges::count(choices, whole / unit) == 0) {
    return std::nullopt;
  }
  return static_cast<int>(whole / unit);
}

int64_t Columns(const StoredTensor& tensor) {
  return tensor.shape.empty() ? 0 : tensor.shape.back();
}

Shape WithColumns(Shape shape, int64_t cols) {
  shape.back() = cols;
  return shape;
}

const StoredTensor& Companion(const TensorFiles& files, const StoredTensor& codes,
                              const std::string& name) {
  const StoredTensor* companion = files.Find(name);
  if (companion == nullptr) Fail("{}: tensor {} is missing", codes.file->path().string(), name);
  return *companion;
}

[[noreturn]] void RefusePacking(const StoredTensor& codes, const StoredTensor& scales,
                                const Shape& shape, std::string_view packing) {
  Fail("{}: tensor {} is {} {} with {} scales {}, which is not {} {}", codes.file->path().string(),
       codes.name, Excerpt(codes.type), Excerpt(ShapeText(codes.shape)), Excerpt(scales.type),
       Excerpt(ShapeText(scales.shape)), ShapeText(shape), packing);
}

Tensor MappedMatrix(Format format, const StoredTensor& codes, const Shape& shape,
                    const MlxGroups& groups) {
  const int64_t cols = shape.back();
  codes.RequireShape(WithColumns(shape, cols * groups.bits / 32));
  return {format, ElementCount(codes.name, shape) / cols, cols, codes.data, groups, true};
}

Tensor DecodeAffine(const StoredTensor& codes, const StoredTensor& scales,
                    const StoredTensor& biases, const Shape& shape) {
  const int64_t cols = shape.back();
  const auto bits = QuotientAmong(32 * std::min(Columns(codes), cols), cols, {2, 3, 4, 5, 6, 8});
  const auto group = QuotientAmong(cols, Columns(scales), {32, 64, 128});
  if (codes.type != "U32" || !bits || !group || scales.type != biases.type) {
    RefusePacking(codes, scales, shape,
                  "at 2, 3, 4, 5, 6 or 8 bits in groups of 32, 64 or 128, with biases of the "
                  "scales' type");
  }
  const Shape scale_shape = WithColumns(shape, cols / *group);
  const Tensor scale_view = scales.View(scale_shape);
  return MappedMatrix(
      Format::kMlxAffine, codes, shape,
      {*bits, *group, scale_view.format, scale_view.data, biases.View(scale_shape).data});
}

Tensor DecodeMicroscaled(Format format, const StoredTensor& codes, const StoredTensor& scales,
                         const Shape& shape) {
  const int64_t cols = shape.back();
  const int group = BlockElements(format);
  const int bits = 8 * BlockBytes(format) / group;
  if (codes.type != "U32" || scales.type != "U8" || cols % 32 != 0 ||
      Columns(codes) != cols * bits / 32 || Columns(scales) != cols / group) {
    RefusePacking(codes, scales, shape,
                  fmt::format("in {}: {} bits, a U8 scale for every {}, and rows that 32 divides",
                              FormatName(format), bits, group));
  }
  scales.RequireShape(WithColumns(shape, cols / group));
  return MappedMatrix(format, codes, shape, {.bits = bits, .group = group, .scales = scales.data});
}

Tensor DecodeW4A16(const TensorFiles& files, const std::string& module, const StoredTensor& codes,
                   const Shape& shape) {
  for (const char* suffix : {".weight_g_idx", ".weight_zero_point"}) {
    if (const StoredTensor* extra = files.Find(module + suffix)) {
      Fail("{}: tensor {} is there, but {}, in their natural order", extra->file->path().string(),
           extra->name, kOnlyW4A16);
    }
  }
  const StoredTensor& scales = Companion(files, codes, module + ".weight_scale");
  const int64_t cols = shape.back();
  const auto group = QuotientAmong(cols, Columns(scales), {32, 64, 128});
  if (codes.type != "I32" || !group || Columns(codes) != cols / 8) {
    RefusePacking(codes, scales, shape, "at 4 bits in I32 words, in groups of 32, 64 or 128");
  }
  const Tensor scale_view = scales.View(WithColumns(shape, cols / *group));
  return MappedMatrix(Format::kW4A16, codes, shape,
                      {4, *group, scale_view.format, scale_view.data});
}

}  // namespace

FolderQuantisation::FolderQuantisation(const ConfigKeys& root) {
  const ConfigKeys section =
      root.Section(root.Has("quantization") ? "quantization" : "quantization_config");
  if (section.Has("quant_method") && !root.Has("quantization")) {
    if (section.String("quant_method") != "compressed-tensors") {
      section.Refuse("quant_method",
                     "that is not supported: use a BF16, w4a16, MLX or GGUF release");
    }
    RequireW4A16(section);
    compressed_tensors_ = true;
    return;
  }
  mlx_mode_ = section.String("mode", "affine");
  for (const auto& [module, overrides] : section.Sections()) {
    mlx_module_modes_[module] = overrides.String("mode", "affine");
  }
}

Tensor FolderQuantisation::Decode(const TensorFiles& files, const StoredTensor& stored,
                                  const Shape& shape) const {
  const std::string module = stored.name.substr(0, stored.name.rfind(".weight"));
  if (stored.name.ends_with(".weight_packed")) {
    if (compressed_tensors_) return DecodeW4A16(files, module, stored, shape);
    Fail("{}: tensor {} is packed, but config.json has no quantization_config that says how",
         stored.file->path().string(), stored.name);
  }
  if (stored.type != "U32" && files.Find(module + ".scales") == nullptr) return stored.View(shape);

  const auto own_mode = mlx_module_modes_.find(module);
  const std::string& mode = own_mode == mlx_module_modes_.end() ? mlx_mode_ : own_mode->second;
  const StoredTensor& scales = Companion(files, stored, module + ".scales");
  if (mode == "affine") {
    return DecodeAffine(stored, scales, Companion(files, stored, module + ".biases"), shape);
  }
  for (const auto& [name, format] : kMicroscaledModes) {
    if (name == mode) return DecodeMicroscaled(format, stored, scales, shape);
  }
  Fail("{}: {} is quantised in MLX's mode {}; expected affine, mxfp4, nvfp4 or mxfp8",
       stored.file->path().string(), module, Excerpt(mode));
}

}  // namespace culet
