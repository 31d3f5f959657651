#include "backend/program.h"

#include <cmath>

#include "tensor/read_row.h"

namespace culet {

void LookUpRow(const op::Lookup& lookup, int token, int width, float* out) {
  ReadRow(lookup.table, token, lookup.first_col, {out, static_cast<size_t>(width)});
  for (int i = 0; i < width; ++i) out[i] *= lookup.scale;
}

std::vector<double> Frequencies(const Rope& rope) {
  std::vector<double> frequencies(rope.pairs);
  for (int i = 0; i < rope.pairs; ++i) {
    frequencies[i] = std::pow(rope.theta, -2.0 * i / rope.head_dim) / rope.position_divisor;
  }
  return frequencies;
}

void ComputeAngles(const std::vector<double>& frequencies, int position, float* out) {
  const size_t pairs = frequencies.size();
  for (size_t i = 0; i < pairs; ++i) {
    const double angle = position * frequencies[i];
    out[i] = static_cast<float>(std::cos(angle));
    out[pairs + i] = static_cast<float>(std::sin(angle));
  }
}

}  // namespace culet
