// Writes the strips that PackedMatrix describes.
#pragma once

#include <cstdint>
#include <vector>

#include "backend/cpu/layouts.h"
#include "tensor/codes.h"
#include "tensor/tensor.h"

namespace culet::cpu {

// Everything but `data`.
PackedMatrix DescribePacking(const Tensor& source, int strip_rows);

// One for each thread.
class StripPacker {
 public:
  StripPacker(int strip_rows, int max_cols);

  // Packs the strip that starts at `first_row`, into zeroed memory.
  void Pack(const Tensor& source, const PackedMatrix& matrix, int first_row);

 private:
  void PackFloats(const Tensor& rows, std::byte* strip) const;
  void PackAsBf16(const Tensor& rows, std::byte* strip) const;
  void PackGroupScales(const PackedMatrix& matrix, int rows, std::byte* strip) const;
  void PackHeaders(const PackedMatrix& matrix, const CodeScheme& scheme, int rows,
                   std::byte* strip) const;
  void SplitIntoPlanes(const Tensor& rows, const CodeScheme& scheme);
  void PackPlanes(const PackedMatrix& matrix, const CodeScheme& scheme, std::byte* strip) const;

  int strip_rows_;
  size_t stride_;                 // Bytes from row to row in each of these but `codes_`.
  std::vector<uint8_t> codes_;    // Of one row.
  std::vector<uint8_t> planes_;   // Each row's four bytes of each plane.
  std::vector<uint8_t> factors_;  // Each row's scales, offsets and multipliers, a quarter each.
};

}  // namespace culet::cpu
