// decode_tensor FORMAT ROWS COLS [BITS GROUP SCALE_FORMAT]
// Reads a tensor's bytes (for MLX: codes, scales, biases) from standard input. Writes its float32
// values twice: by DecodeRow, and by the formula of codes.h from what SplitRow gives.
#include <cstdio>
#include <string>
#include <vector>

#include "base/error.h"
#include "tensor/codes.h"
#include "tensor/tensor.h"

namespace culet {
namespace {

Format FormatNamed(const std::string& name) {
  for (int i = 0; i < kFormatCount; ++i) {
    if (FormatName(static_cast<Format>(i)) == name) return static_cast<Format>(i);
  }
  Fail("unknown format {}", name);
}

std::vector<float> Decoded(const Tensor& tensor, int64_t row) {
  std::vector<float> values(tensor.cols);
  DecodeRow(tensor, row, 0, values);
  return values;
}

std::vector<float> FromCodes(const Tensor& tensor, int64_t row) {
  const CodeScheme scheme = SchemeOf(tensor);
  const int64_t spans = tensor.cols / scheme.span;
  std::vector<uint8_t> codes(tensor.cols);
  std::vector<std::byte> raw_scales(spans * BlockBytes(scheme.scale_format));
  std::vector<std::byte> raw_offsets(raw_scales.size());
  std::vector<int8_t> scale_multipliers(tensor.cols / scheme.group, 1);
  std::vector<int8_t> offset_multipliers(tensor.cols / scheme.group, 1);
  SplitRow(tensor, row,
           {codes.data(), raw_scales.data(), scheme.has_offsets ? raw_offsets.data() : nullptr,
            scheme.has_multipliers ? scale_multipliers.data() : nullptr,
            scheme.has_multipliers && scheme.has_offsets ? offset_multipliers.data() : nullptr});
  const auto scales = Decoded({scheme.scale_format, 1, spans, raw_scales.data()}, 0);
  const auto offsets = Decoded({scheme.scale_format, 1, spans, raw_offsets.data()}, 0);
  std::vector<float> values(tensor.cols);
  for (int64_t i = 0; i < tensor.cols; ++i) {
    if (codes[i] >> scheme.bits != 0) Fail("code {} has more than {} bits", codes[i], scheme.bits);
    const int level = scheme.table != nullptr ? scheme.table[codes[i]] : codes[i] - scheme.zero;
    values[i] = scales[i / scheme.span] * scale_multipliers[i / scheme.group] * level +
                offsets[i / scheme.span] * offset_multipliers[i / scheme.group];
  }
  return values;
}

void Run(const std::vector<std::string>& arguments) {
  Tensor tensor = {FormatNamed(arguments.at(0)), std::stoll(arguments.at(1)),
                   std::stoll(arguments.at(2))};
  if (tensor.format == Format::kMlxAffine) {
    tensor.mlx = {std::stoi(arguments.at(3)), std::stoi(arguments.at(4)),
                  FormatNamed(arguments.at(5))};
  }
  std::vector<std::byte> bytes(tensor.TotalBytes());
  if (std::fread(bytes.data(), 1, bytes.size(), stdin) != bytes.size() || std::getchar() != EOF) {
    Fail("expected {} bytes", bytes.size());
  }
  tensor.data = bytes.data();
  tensor.mlx.scales = tensor.data + tensor.rows * tensor.RowBytes();
  tensor.mlx.biases = tensor.mlx.scales + tensor.rows * tensor.ScaleRowBytes();
  for (const auto decode : {Decoded, HasCodes(tensor.format) ? FromCodes : Decoded}) {
    for (int64_t row = 0; row < tensor.rows; ++row) {
      std::fwrite(decode(tensor, row).data(), sizeof(float), tensor.cols, stdout);
    }
  }
}

}  // namespace
}  // namespace culet

int main(int argc, char** argv) {
  try {
    culet::Run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
