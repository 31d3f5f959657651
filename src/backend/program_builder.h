#pragma once

#include <map>
#include <utility>
#include <vector>

#include "backend/program.h"

namespace culet {

// Appends operations to a program, checking their shapes, so that back ends need not.
// program.h says what each computes.
class ProgramBuilder {
 public:
  explicit ProgramBuilder(float norm_epsilon) : norm_epsilon_(norm_epsilon) {}

  Value Lookup(RowSet rows, const Tensor& table, int first_col, int width, float scale);
  // Over each run of gain.size() channels. `input_scale` multiplies x first.
  Value Norm(Value x, std::vector<float> gain, float input_scale = 1);
  Value NormWithoutGain(Value x, int run);
  Value Linear(Value x, const Tensor& weight);
  Value GatedLinear(Value x, const Tensor& gate, const Tensor& up);
  Value GeluGate(Value gate, Value x);
  Value Add(Value a, Value b, float scale = 1);
  Value Rotate(Value x, const Rope& rope);
  Kv StoreKv(Value k, Value v, KvKind kind, int head_dim);
  // For keys that are v * key_gain, turned by `rope`.
  Kv StoreKeysEqualToValues(Value k, Value v, KvKind kind, std::vector<float> key_gain,
                            const Rope& rope);
  Value Attention(Value q, Kv kv, float scale);
  Value SelectRows(Value x);
  Value RoutedExperts(Value x, Value scores, std::vector<op::Expert> experts, int active);

  RowSet rows(Value value) const { return program_.shape(value).rows; }
  int width(Value value) const { return program_.shape(value).width; }

  Program Finish(Value output) &&;

 private:
  template <typename Op>
  Value Append(Op operation, RowSet out_rows, int64_t out_width);
  void RequireSameShape(const char* operation, Value a, Value b) const;

  Program program_;
  float norm_epsilon_;
  std::map<std::pair<RowSet, Rope>, Value> angles_;
};

}  // namespace culet
