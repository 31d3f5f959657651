#include "backend/program_builder.h"

#include "base/error.h"

namespace culet {
namespace {

void RequireEqual(const char* what, int64_t actual, int64_t expected) {
  if (actual != expected) Fail("{} is {}, but should be {}", what, actual, expected);
}

void RequireMultiple(const char* what, int64_t actual, int64_t of) {
  if (of <= 0 || actual % of != 0)
    Fail("{} is {}, but should be a multiple of {}", what, actual, of);
}

}  // namespace

template <typename Op>
Value ProgramBuilder::Append(Op operation, RowSet out_rows, int64_t out_width) {
  const Value out{static_cast<int>(program_.values.size())};
  program_.values.push_back({out_rows, static_cast<int>(out_width)});
  operation.out = out;
  program_.operations.emplace_back(std::move(operation));
  return out;
}

void ProgramBuilder::RequireSameShape(const char* operation, Value a, Value b) const {
  if (rows(a) != rows(b) || width(a) != width(b)) {
    Fail("{} needs operands of one shape, but got widths {} and {}{}", operation, width(a),
         width(b), rows(a) == rows(b) ? "" : " over different rows");
  }
}

Value ProgramBuilder::Lookup(RowSet out_rows, const Tensor& table, int first_col, int out_width,
                             float scale) {
  if (first_col < 0 || first_col + out_width > table.cols) {
    Fail("a lookup of columns {} to {} does not fit a table of {}", first_col,
         first_col + out_width, table.cols);
  }
  return Append(op::Lookup{table, first_col, scale}, out_rows, out_width);
}

Value ProgramBuilder::Norm(Value x, std::vector<float> gain, float input_scale) {
  const int run = static_cast<int>(gain.size());
  RequireMultiple("the width of a norm's input", width(x), run);
  // A norm undoes a positive factor, except against epsilon.
  const float epsilon = norm_epsilon_ / (input_scale * input_scale);
  return Append(op::Norm{x, std::move(gain), run, epsilon}, rows(x), width(x));
}

Value ProgramBuilder::NormWithoutGain(Value x, int run) {
  RequireMultiple("the width of a norm's input", width(x), run);
  return Append(op::Norm{x, {}, run, norm_epsilon_}, rows(x), width(x));
}

Value ProgramBuilder::Linear(Value x, const Tensor& weight) {
  RequireEqual("the width of a linear layer's input", width(x), weight.cols);
  return Append(op::Linear{x, weight}, rows(x), weight.rows);
}

Value ProgramBuilder::GatedLinear(Value x, const Tensor& gate, const Tensor& up) {
  RequireEqual("the width of a gate matrix", gate.cols, width(x));
  RequireEqual("the width of an up matrix", up.cols, width(x));
  RequireEqual("the height of an up matrix", up.rows, gate.rows);
  return Append(op::GatedLinear{x, gate, up}, rows(x), gate.rows);
}

Value ProgramBuilder::GeluGate(Value gate, Value x) {
  RequireSameShape("a gate", gate, x);
  return Append(op::GeluGate{gate, x}, rows(x), width(x));
}

Value ProgramBuilder::Add(Value a, Value b, float scale) {
  RequireSameShape("a sum", a, b);
  return Append(op::Add{a, b, scale}, rows(a), width(a));
}

Value ProgramBuilder::Rotate(Value x, const Rope& rope) {
  RequireMultiple("the width of a rotation's input", width(x), rope.head_dim);
  RequireMultiple("the size of a rotated head", rope.head_dim, 2);
  if (2 * rope.pairs > rope.head_dim) {
    Fail("a head of {} channels cannot turn {} pairs", rope.head_dim, rope.pairs);
  }
  if (rope.pairs == 0) return x;
  const auto [entry, is_new] = angles_.try_emplace({rows(x), rope});
  if (is_new) entry->second = Append(op::Angles{rope}, rows(x), 2 * rope.pairs);
  return Append(op::Rotate{x, entry->second, rope.head_dim}, rows(x), width(x));
}

Kv ProgramBuilder::StoreKv(Value k, Value v, KvKind kind, int head_dim) {
  RequireSameShape("the KV cache", k, v);
  RequireMultiple("the width of the keys", width(k), head_dim);
  if (rows(k) != RowSet::kAll) Fail("the KV cache needs every row, but got only the wanted ones");
  const Kv kv{static_cast<int>(program_.kv.size())};
  program_.kv.push_back({kind, width(k) / head_dim, head_dim});
  program_.operations.emplace_back(op::StoreKv{k, v, kv});
  return kv;
}

Kv ProgramBuilder::StoreKeysEqualToValues(Value k, Value v, KvKind kind,
                                          std::vector<float> key_gain, const Rope& rope) {
  RequireEqual("the size of the keys' gain", std::ssize(key_gain), rope.head_dim);
  const Kv kv = StoreKv(k, v, kind, rope.head_dim);
  program_.kv[kv.slot].key_gain = std::move(key_gain);
  program_.kv[kv.slot].turned_pairs = rope.pairs;
  return kv;
}

Value ProgramBuilder::Attention(Value q, Kv kv, float scale) {
  const KvShape& shape = program_.kv.at(kv.slot);
  RequireMultiple("the width of the queries", width(q), shape.heads * shape.head_dim);
  return Append(op::Attention{q, kv, scale}, rows(q), width(q));
}

Value ProgramBuilder::SelectRows(Value x) {
  if (rows(x) == RowSet::kWanted) return x;
  return Append(op::SelectRows{x}, RowSet::kWanted, width(x));
}

Value ProgramBuilder::RoutedExperts(Value x, Value scores, std::vector<op::Expert> experts,
                                    int active) {
  RequireEqual("the number of routing scores", width(scores), std::ssize(experts));
  if (active < 1 || active > std::ssize(experts)) {
    Fail("cannot route to {} of {} experts", active, experts.size());
  }
  const int64_t inner = experts.front().gate.rows;
  for (const op::Expert& expert : experts) {
    for (const Tensor* matrix : {&expert.gate, &expert.up}) {
      RequireEqual("the input width of an expert", matrix->cols, width(x));
      RequireEqual("the inner width of an expert", matrix->rows, inner);
    }
    RequireEqual("the inner width of an expert", expert.down.cols, inner);
    RequireEqual("the output width of an expert", expert.down.rows, width(x));
  }
  return Append(op::RoutedExperts{x, scores, std::move(experts), active}, rows(x), width(x));
}

Program ProgramBuilder::Finish(Value output) && {
  program_.output = SelectRows(output);
  return std::move(program_);
}

}  // namespace culet
