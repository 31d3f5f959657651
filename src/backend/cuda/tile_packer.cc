#include "backend/cuda/tile_packer.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "tensor/codes.h"
#include "tensor/half.h"
#include "tensor/quantise.h"

namespace culet::cuda {
namespace {

constexpr uint32_t kEachByte = 0x01010101;

Element ElementOf(Format format) {
  if (format == Format::kF32) return Element::kF32;
  return format == Format::kF16 ? Element::kF16 : Element::kBf16;
}

void PutWord(char* to, uint32_t word) { std::memcpy(to, &word, sizeof word); }

uint32_t WordAt(const void* from) {
  uint32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return word;
}

// `codes` are a row's 64, and `bias` what is taken from each to make it signed.
void PackChunk(const uint8_t* codes, int bias, int place, const TileCoding& coding, char* chunk) {
  const int half = place / 8;
  const auto top_aligned = [&](const uint8_t* four) {
    if (coding.bits == 8) return WordAt(four) ^ 0x80 * kEachByte;
    const uint32_t levels = 1U << coding.bits;
    return ((WordAt(four) + (levels - bias) * kEachByte) & (levels - 1) * kEachByte)
           << (8 - coding.bits);
  };
  for (int t = 0; t < 4; ++t) {
    const int lane = place % 8 * 4 + t;
    for (int group = 0; group < 2; ++group) {
      const uint32_t first = top_aligned(codes + 32 * group + 4 * t);
      const uint32_t second = top_aligned(codes + 32 * group + 4 * t + 16);
      if (coding.bits == 8) {
        PutWord(chunk + group * kPlaneBytes + 16 * lane + 4 * half, first);
        PutWord(chunk + group * kPlaneBytes + 16 * lane + 4 * half + 8, second);
        continue;
      }
      PutWord(chunk + 16 * lane + 8 * group + 4 * half,
              (first & 0xF0 * kEachByte) >> 4 | (second & 0xF0 * kEachByte));
      if (coding.bits == 5) {
        char* low = chunk + kPlaneBytes + 4 * lane;
        const uint32_t both = (first >> 3 & kEachByte) | (second >> 3 & kEachByte) << 2;
        PutWord(low, WordAt(low) | both << (4 * group + half));
      } else if (coding.bits == 6) {
        char* low = chunk + kPlaneBytes + 8 * lane + 4 * group;
        const uint32_t both = (first >> 2 & 3 * kEachByte) | (second >> 2 & 3 * kEachByte) << 4;
        PutWord(low, WordAt(low) | both << 2 * half);
      }
    }
  }
}

// Spreads a row's numbers, of which a piece has `each`, over the headers from `first` on.
template <int kBytes>
void PackHeaders(const void* numbers, int count, int each, int place, const TileCoding& coding,
                 char* first) {
  first += (place % 8 * each * 2 + place / 8) * kBytes;
  for (int done = 0; done < count; done += each, first += coding.PieceBytes()) {
    for (int i = 0; i < std::min(each, count - done); ++i) {
      std::memcpy(first + 2 * i * kBytes, static_cast<const char*>(numbers) + (done + i) * kBytes,
                  kBytes);
    }
  }
}

}  // namespace

TileCoding CodingOf(const Tensor& tensor, bool rounds) {
  if (rounds && IsFloat(tensor.format)) return {.bits = 8};
  if (!HasCodes(tensor.format)) return {.element = ElementOf(tensor.format)};
  const CodeScheme scheme = SchemeOf(tensor);
  TileCoding coding = {.scale = ElementOf(scheme.scale_format),
                       .has_offsets = scheme.has_offsets,
                       .has_multipliers = scheme.has_multipliers,
                       .has_table = scheme.table != nullptr,
                       .bits = std::max(scheme.bits, 4),
                       .group = scheme.group,
                       .span = scheme.span,
                       .lift = scheme.has_offsets ? 1 << (scheme.bits - 1) : 0};
  if (coding.has_table) std::memcpy(coding.table, scheme.table, sizeof coding.table);
  return coding;
}

TilePacker::TilePacker(int max_cols)
    : floats_(PaddedColumns(max_cols)), halves_(floats_.size()), codes_(floats_.size()) {
  for (const int plane : {0, 1}) {
    scales_[plane].resize(floats_.size() / 16 * sizeof(float));
    multipliers_[plane].resize(floats_.size() / 16);
  }
}

void TilePacker::Pack(const Tensor& source, int64_t first_row, const TileCoding& coding,
                      char* tile) {
  std::memset(tile, 0, coding.TileBytes(static_cast<int>(source.cols)));
  for (int place = 0; place < kTileRows && first_row + place < source.rows; ++place) {
    Tensor row = source.Rows(first_row + place, 1);
    if (!coding.coded()) {
      PackFloats(row, place, coding, tile);
      continue;
    }
    if (IsFloat(row.format)) {
      const int64_t cols = RoundUp(row.cols, 32);
      std::fill(floats_.begin() + row.cols, floats_.begin() + cols, 0.0F);
      DecodeRow(row, 0, 0, std::span(floats_).first(row.cols));
      row = QuantisedView({Format::kF32, 1, cols, std::as_bytes(std::span(floats_)).data()},
                          Format::kQ8_0);
    }
    PackCodes(row, place, coding, tile);
  }
}

void TilePacker::PackFloats(const Tensor& row, int place, const TileCoding& coding, char* tile) {
  const void* source = row.data;
  if (!IsFloat(row.format)) {  // mxfp8, whose values bfloat16 holds.
    DecodeRow(row, 0, 0, std::span(floats_).first(row.cols));
    std::transform(floats_.begin(), floats_.begin() + row.cols, halves_.begin(), FloatToBf16);
    source = halves_.data();
  }
  const auto bytes = static_cast<int>(row.cols) * BytesOf(coding.element);
  const int half = place / 8;
  for (int at = 0; at < bytes; at += 4) {
    const int word = at % 16 / 4;
    const int within = coding.element == Element::kF32
                           ? half * kPlaneBytes + 4 * word
                           : word / 2 * kPlaneBytes + word % 2 * 8 + 4 * half;
    char* to = tile + at / 64 * 2 * kPlaneBytes + 64 * (place % 8) + at % 64 / 16 * 16 + within;
    const char* from = static_cast<const char*>(source) + at;
    at + 4 <= bytes ? std::memcpy(to, from, 4) : std::memcpy(to, from, 2);
  }
}

void TilePacker::PackCodes(const Tensor& row, int place, const TileCoding& coding, char* tile) {
  const auto cols = static_cast<int>(row.cols);
  SplitRow(row, 0,
           {codes_.data(), scales_[0].data(), scales_[1].data(), multipliers_[0].data(),
            multipliers_[1].data()});
  const int bias = SchemeOf(row).zero + coding.lift;
  std::fill(codes_.begin() + cols, codes_.begin() + RoundUp(cols, 64), bias);
  for (int chunk = 0; 64 * chunk < cols; ++chunk) {
    PackChunk(
        &codes_[64 * chunk], bias, place, coding,
        tile + (chunk / kPieceChunks + 1) * coding.HeaderBytes() + chunk * coding.ChunkBytes());
  }
  const auto pack_scales = coding.scale == Element::kF32 ? PackHeaders<4> : PackHeaders<2>;
  for (int plane = 0; plane < (coding.has_offsets ? 2 : 1); ++plane) {
    pack_scales(scales_[plane].data(), cols / coding.span, kCodedPieceColumns / coding.span, place,
                coding, tile + plane * coding.ScaleBytes());
    if (!coding.has_multipliers) continue;
    PackHeaders<1>(multipliers_[plane].data(), cols / coding.group,
                   kCodedPieceColumns / coding.group, place, coding,
                   tile + coding.MultipliersAt() + plane * coding.MultiplierBytes());
  }
}

}  // namespace culet::cuda
