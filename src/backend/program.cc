#include "backend/program.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "tensor/read_row.h"

namespace culet {
namespace {

void AnglesAt(const std::vector<double>& frequencies, int position, float* out) {
  const size_t pairs = frequencies.size();
  for (size_t i = 0; i < pairs; ++i) {
    const double angle = position * frequencies[i];
    out[i] = static_cast<float>(std::cos(angle));
    out[pairs + i] = static_cast<float>(std::sin(angle));
  }
}

}  // namespace

void CheckInputs(const Program& program, const Step& step) {
  for (const Operation& operation : program.operations) {
    if (const auto* input = std::get_if<op::Input>(&operation)) {
      const ValueShape& shape = program.shape(input->out);
      const size_t rows = shape.rows == RowSet::kAll ? step.rows.size() : step.wanted.size();
      const size_t given =
          input->index < std::ssize(step.inputs) ? step.inputs[input->index].size() : 0;
      if (given != rows * shape.width) {
        Fail("input {} has {} floats, but should have {} rows of {}", input->index, given, rows,
             shape.width);
      }
    } else if (const auto* pool = std::get_if<op::PoolRows>(&operation)) {
      if (step.rows.size() != step.wanted.size() * pool->count) {
        Fail("cannot pool {} rows into {} groups of {}", step.rows.size(), step.wanted.size(),
             pool->count);
      }
    }
  }
}

void LookUpRow(const op::Lookup& lookup, const StepRow& row, int width, float* out) {
  const std::span floats(out, static_cast<size_t>(width));
  if (lookup.key == LookupKey::kX || lookup.key == LookupKey::kY) {
    // A picture reads the same few rows many times over, so they may as well be resident.
    DecodeRow(lookup.table, lookup.key == LookupKey::kX ? row.x : row.y, lookup.first_col, floats);
  } else if (row.soft_token != nullptr && lookup.key == LookupKey::kEmbedding) {
    std::copy_n(row.soft_token, width, out);
    return;
  } else {
    ReadRow(lookup.table, row.token, lookup.first_col, floats);
  }
  for (int i = 0; i < width; ++i) out[i] *= lookup.scale;
}

void ExpectLookup(const Operation& operation, const Step& step) {
  const auto* lookup = std::get_if<op::Lookup>(&operation);
  // Each layer looks up its own columns of one table; the first stands for all.
  if (lookup == nullptr || lookup->first_col != 0) return;
  if (lookup->key == LookupKey::kX || lookup->key == LookupKey::kY) return;
  for (const StepRow& row : step.rows) {
    if (row.soft_token == nullptr) lookup->table.Rows(row.token, 1).ExpectPages();
  }
}

std::vector<double> Frequencies(const Rope& rope) {
  std::vector<double> frequencies(rope.pairs);
  for (int i = 0; i < rope.pairs; ++i) {
    frequencies[i] = std::pow(rope.theta, -2.0 * i / rope.head_dim) / rope.position_divisor;
  }
  return frequencies;
}

void ComputeAngles(const std::vector<double>& frequencies, int axes, const StepRow& row,
                   float* out) {
  if (axes == 1) return AnglesAt(frequencies, row.position, out);
  AnglesAt(frequencies, row.x, out);
  AnglesAt(frequencies, row.y, out + 2 * frequencies.size());
}

}  // namespace culet
