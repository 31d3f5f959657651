// The operations interface: a forward pass as a flat list of operations over opaque values.
//
// A model writes its program once, at load, and never reads a value. Whatever varies from step to
// step is in a Step. Every value is a float32 matrix with a row for each row of its RowSet, written
// by one operation and read only by later ones.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "base/kv_page.h"
#include "tensor/tensor.h"

namespace culet {

enum class RowSet : uint8_t { kAll, kWanted };

struct Value {
  int id = -1;
};

struct ValueShape {
  RowSet rows = RowSet::kAll;
  int width = 0;
};

// One layer's cached keys and values, this step's included.
struct Kv {
  int slot = -1;
};

struct KvShape {
  KvKind kind = KvKind::kGlobal;
  int heads = 0;
  int head_dim = 0;
  // If not empty, the keys are the values times this [head_dim], with their first `turned_pairs`
  // pairs then turned. A back end may use that to store less.
  std::vector<float> key_gain;
  int turned_pairs = 0;
};

// Pair i < pairs turns by (position / position_divisor) * theta^(-2 i / head_dim).
struct Rope {
  int head_dim = 0;
  int pairs = 0;
  double theta = 0;
  double position_divisor = 1;

  auto operator<=>(const Rope&) const = default;
};

namespace op {

// out = table[token, first_col ...] * scale. Done on the host: a table stays in its file.
struct Lookup {
  Tensor table;
  int first_col = 0;
  float scale = 1;
  Value out;
};

// out = the cosines of a row's angles, then their sines. Done on the host, in float64.
struct Angles {
  Rope rope;
  Value out;
};

// out = x / sqrt(mean(x^2) + epsilon) * gain, over each run of `width` channels.
struct Norm {
  Value x;
  std::vector<float> gain;  // [width], or empty for none.
  int width = 0;
  float epsilon = 0;
  Value out;
};

// out = weight . x
struct Linear {
  Value x;
  Tensor weight;
  Value out;
};

// out = gelu(gate . x) * (up . x)
struct GatedLinear {
  Value x;
  Tensor gate;
  Tensor up;
  Value out;
};

// out = gelu(gate) * x
struct GeluGate {
  Value gate;
  Value x;
  Value out;
};

// out = (a + b) * scale
struct Add {
  Value a;
  Value b;
  float scale = 1;
  Value out;
};

// In each head, turns channel i against channel i + head_dim / 2.
struct Rotate {
  Value x;
  Value angles;
  int head_dim = 0;
  Value out;
};

// Writes each row's keys and values into its sequence's page.
struct StoreKv {
  Value k;
  Value v;
  Kv kv;
};

// out = softmax(scale * q . k) . v for each query head, over the positions that the row sees.
struct Attention {
  Value q;
  Kv kv;
  float scale = 1;
  Value out;
};

// out = the wanted rows of x.
struct SelectRows {
  Value x;
  Value out;
};

struct Expert {
  Tensor gate;
  Tensor up;
  Tensor down;
  float scale = 1;
};

// The `active` experts of highest score (the lower index on a tie), weighted by the softmax of
// those scores: out = the sum of weight * scale * down . (gelu(gate . x) * (up . x)), best first.
struct RoutedExperts {
  Value x;
  Value scores;
  std::vector<Expert> experts;
  int active = 0;
  Value out;
};

}  // namespace op

using Operation = std::variant<op::Lookup, op::Angles, op::Norm, op::Linear, op::GatedLinear,
                               op::GeluGate, op::Add, op::Rotate, op::StoreKv, op::Attention,
                               op::SelectRows, op::RoutedExperts>;

// Its tensors are views: the checkpoint must outlive it.
struct Program {
  std::vector<Operation> operations;
  std::vector<ValueShape> values;  // By Value::id.
  std::vector<KvShape> kv;         // By Kv::slot.
  Value output;                    // Of the wanted rows.

  const ValueShape& shape(Value value) const { return values[value.id]; }
};

// The bodies of the two operations that every back end runs on the host. `out` is one row.
void LookUpRow(const op::Lookup& lookup, int token, int width, float* out);
void ComputeAngles(const std::vector<double>& frequencies, int position, float* out);
// [pairs], in radians per position.
std::vector<double> Frequencies(const Rope& rope);

}  // namespace culet
