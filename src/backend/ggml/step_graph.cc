#include "backend/ggml/step_graph.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "backend/ggml/arithmetic.h"
#include "backend/ggml/attention.h"
#include "backend/ggml/tensors.h"
#include "backend/ggml/versions.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace culet::ggml {
namespace {

using device::AttentionRoute;
using device::GraphSource;
using device::Sight;
using device::StepShape;

constexpr float kLargestHalf = 65504;

// Above what any operation makes for one sight, one tile of queries, one slice or one expert.
constexpr size_t kMaxTensorsPerPart = 48;

// How many rows attend to one another at a time when that is not fused: 64 MiB of scores.
int64_t QueryTile(int64_t rows, int64_t heads) {
  return std::max<int64_t>((int64_t{16} << 20) / (rows * heads), 1);
}

size_t MaxTensors(const GraphSource& source, const StepShape& shape) {
  const Program& program = source.program;
  size_t parts = 1 + program.operations.size();
  for (const auto& [member, range] : source.index) parts += range.count - 1;
  for (const Operation& operation : program.operations) {
    if (const auto* attention = std::get_if<op::Attention>(&operation)) {
      parts += shape
                   .sights[shape.Index(program.shape(attention->q).rows)]
                          [program.kv[attention->kv.slot].kind]
                   .size();
    } else if (const auto* mutual = std::get_if<op::MutualAttention>(&operation)) {
      const int heads = program.shape(mutual->q).width / mutual->head_dim;
      parts += DivideUp<int64_t>(shape.rows, QueryTile(shape.rows, heads));
    } else if (const auto* routed = std::get_if<op::RoutedExperts>(&operation)) {
      parts += routed->active;
    }
  }
  return parts * kMaxTensorsPerPart;
}

bool FitsHalf(Bounds bounds) { return bounds.min > -kLargestHalf && bounds.max < kLargestHalf; }

class Recorder {
 public:
  Recorder(ggml_backend_t backend, const GraphSource& source, const StepShape& shape,
           StepGraph& out)
      : backend_(backend),
        source_(source),
        program_(source.program),
        shape_(shape),
        ctx_(out.context.get()),
        graph_(out.graph),
        block_(out.block),
        values_(program_.values.size()) {}

  template <typename Op>
  void operator()(const Op& op) {
    if constexpr (requires { Translate(op); }) {
      if (Rows(op.out) > 0) {
        values_[op.out.id].tensor = Translate(op);
        ggml_build_forward_expand(graph_, values_[op.out.id].tensor);
      }
      if constexpr (kIsHostValue<Op>) ++host_values_;
    } else {
      Fail("a program for a device has an operation that only the CPU runs");
    }
  }

  void operator()(const op::StoreKv& op) {
    ggml_tensor* rows =
        Given(shape_.written[program_.kv[op.kv.slot].kind], GGML_TYPE_I32, shape_.rows);
    const auto store = [&](ggml_tensor* cache, Value value) {
      ggml_tensor* written = ggml_set_rows(ctx_, cache, Matrix(value), rows);
      ggml_build_forward_expand(graph_, written);
      return written;
    };
    const KeysAndValues cache = Cache(op.kv);
    written_[op.kv.slot] = {store(cache.keys, op.k), store(cache.values, op.v)};
  }

  ggml_tensor* Output(Value value) {
    ggml_tensor* tensor = values_[value.id].tensor;
    if (tensor == nullptr) return nullptr;
    ggml_set_output(tensor);
    if (tensor->view_src != nullptr) ggml_set_output(tensor->view_src);
    return tensor;
  }

 private:
  template <typename Op>
  static constexpr bool kIsHostValue =
      std::is_same_v<Op, op::Input> || std::is_same_v<Op, op::Lookup> ||
      std::is_same_v<Op, op::Angles>;

  struct Known {
    ggml_tensor* tensor = nullptr;  // Contiguous, in whatever shape it was made.
    bool fits_half = false;         // By construction.
    ProductInput guarded;
    ggml_tensor* divisors = nullptr;  // For angles that are only positions.
  };

  int Rows(Value value) const { return shape_.RowsOf(program_.shape(value).rows); }
  int Width(Value value) const { return program_.shape(value).width; }
  Known& known(Value value) { return values_[value.id]; }

  ggml_tensor* Matrix(Value value) {
    return Shaped(ctx_, known(value).tensor, Width(value), Rows(value));
  }
  // [run, width / run, rows]
  ggml_tensor* InRuns(Value value, int run) {
    return Shaped(ctx_, known(value).tensor, run, Width(value) / run, Rows(value));
  }

  // Part of the block. Layers share them, and they enter the graph at once so as to part no
  // operations that could be fused.
  ggml_tensor* Given(size_t offset, ggml_type type, int64_t ne0, int64_t ne1 = 1, int64_t ne3 = 1) {
    ggml_tensor*& tensor = given_[offset];
    if (tensor == nullptr) {
      tensor = Reinterpret(ctx_, block_, offset, type, {ne0, ne1, 1, ne3});
      ggml_build_forward_expand(graph_, tensor);
    }
    return tensor;
  }
  ggml_tensor* HostValue(Value value) {
    return Given(shape_.host_values[host_values_], GGML_TYPE_F32, Width(value), Rows(value));
  }

  ggml_tensor* Weight(const void* member, int slice = 0) const {
    const auto& weights = static_cast<const ResidentArrays&>(source_.weights);
    return weights[source_.index.at(member).first + slice];
  }
  KeysAndValues Cache(Kv kv) const {
    if (const auto found = written_.find(kv.slot); found != written_.end()) return found->second;
    const auto& caches = static_cast<const ResidentArrays&>(source_.caches);
    if (caches[2 * kv.slot] == nullptr) Fail("the device has no KV cache for slot {}", kv.slot);
    return {caches[2 * kv.slot], caches[2 * kv.slot + 1]};
  }

  ProductInput InputOfProduct(Value value) {
    Known& x = known(value);
    if (!shape_.guarded || x.fits_half) return {Matrix(value)};
    if (x.guarded.rows == nullptr) x.guarded = Guard(ctx_, Matrix(value));
    return x.guarded;
  }
  ggml_tensor* Multiply(const Tensor& matrix, ProductInput x) {
    ggml_tensor* out = nullptr;
    for (int slice = 0; slice < source_.index.at(&matrix).count; ++slice) {
      ggml_tensor* weight = Weight(&matrix, slice);
      ggml_tensor* part =
          IsLavapipe(backend_) ? ProductInShortRuns(ctx_, weight, x) : Product(ctx_, weight, x);
      out = Append(ctx_, out, part, 0);
    }
    return out;
  }

  ggml_tensor* Translate(const op::Input& op) { return HostValue(op.out); }
  ggml_tensor* Translate(const op::Lookup& op) { return HostValue(op.out); }

  ggml_tensor* Translate(const op::Angles& op) {
    if (!device::DeviceWorksOutAngles(op.rope, source_.exact)) return HostValue(op.out);
    known(op.out).divisors = Weight(&op.rope);
    return Given(shape_.host_values[host_values_], GGML_TYPE_I32, Rows(op.out));
  }

  ggml_tensor* Translate(const op::Norm& op) {
    float largest = op.gain.empty() ? 1 : 0;
    if (shape_.guarded) {
      for (const float gain : op.gain) largest = std::max(largest, std::abs(gain));
    }
    known(op.out).fits_half = largest * std::sqrt(static_cast<float>(op.width)) < kLargestHalf;
    ggml_tensor* x = op.width == Width(op.x) ? Matrix(op.x) : InRuns(op.x, op.width);
    x = op.centred ? ggml_norm(ctx_, x, op.epsilon) : ggml_rms_norm(ctx_, x, op.epsilon);
    return op.gain.empty() ? x : ggml_mul(ctx_, x, Weight(&op.gain));
  }

  ggml_tensor* Translate(const op::Affine& op) {
    ggml_tensor* x = Matrix(op.x);
    if (!op.shift.empty()) x = ggml_add(ctx_, x, Weight(&op.shift));
    return op.scale.empty() ? x : ggml_mul(ctx_, x, Weight(&op.scale));
  }

  ggml_tensor* Translate(const op::Clamp& op) {
    known(op.out).fits_half = FitsHalf(op.bounds);
    return ClampedCopy(ctx_, known(op.x).tensor, op.bounds.min, op.bounds.max);
  }

  ggml_tensor* Translate(const op::Linear& op) { return Multiply(op.weight, InputOfProduct(op.x)); }

  ggml_tensor* Translate(const op::GatedLinear& op) {
    known(op.out).fits_half = FitsHalf(op.out_bounds);
    const ProductInput x = InputOfProduct(op.x);
    ggml_tensor* gate = Within(ctx_, Multiply(op.gate, x), op.gate_bounds);
    ggml_tensor* up = Within(ctx_, Multiply(op.up, x), op.up_bounds);
    return Within(ctx_, GeluGate(ctx_, gate, up, source_.exact), op.out_bounds);
  }

  ggml_tensor* Translate(const op::GeluGate& op) {
    return GeluGate(ctx_, Matrix(op.gate), Matrix(op.x), source_.exact);
  }

  ggml_tensor* Translate(const op::Add& op) {
    ggml_tensor* sum = ggml_add(ctx_, Matrix(op.a), Matrix(op.b));
    return op.scale == 1 ? sum : ggml_scale(ctx_, sum, op.scale);
  }

  ggml_tensor* Translate(const op::Rotate& op) {
    const Known& angles = known(op.angles);
    if (angles.divisors != nullptr) {
      return RotateByPositions(ctx_, InRuns(op.x, op.head_dim), angles.tensor, angles.divisors);
    }
    const int rows = Rows(op.x);
    const int heads = Width(op.x) / op.head_dim;
    return RotateByAngles(
        ctx_, Shaped(ctx_, known(op.x).tensor, op.head_dim, op.axes, heads / op.axes, rows),
        Shaped(ctx_, angles.tensor, Width(op.angles) / op.axes, op.axes, 1, rows));
  }

  ggml_tensor* Translate(const op::Attention& op) {
    known(op.out).fits_half = true;  // A mean of float16 values.
    const KvShape& kv = program_.kv[op.kv.slot];
    const AttentionRoute route = source_.routes[kv.kind];
    const int set = shape_.Index(program_.shape(op.q).rows);
    const std::vector<Sight>& sights = shape_.sights[set][kv.kind];
    const int width = Width(op.q);
    ggml_tensor* out = nullptr;
    for (const Sight& sight : sights) {
      const int queries = sight.sequences * sight.height;
      ggml_tensor* q = sight.ragged() ? ggml_get_rows(ctx_, Matrix(op.q),
                                                      Given(sight.spread, GGML_TYPE_I32, queries))
                                      : RowRange(ctx_, Matrix(op.q), sight.first_row, sight.rows);
      AttentionOperands operands = {
          Shaped(ctx_, q, width, sight.height, sight.sequences),
          Cache(op.kv),
          Given(sight.cache_rows, GGML_TYPE_I32, sight.positions, sight.sequences),
          Given(sight.mask, GGML_TYPE_F16, sight.positions, sight.height, sight.sequences),
          kv.head_dim,
          op.scale};
      if (route != AttentionRoute::kPaged) {
        // Layers that share a cache share its copy, unless several would have to be kept.
        KeysAndValues& copy = gathered_[{op.kv.slot, set}];
        if (copy.keys == nullptr || sights.size() > 1) {
          copy = Gather(ctx_, backend_, operands.kv, operands.cache_rows);
        }
        operands.kv = copy;
      }
      ggml_tensor* part = Shaped(ctx_, Attend(ctx_, route, operands), width, queries);
      if (sight.ragged()) {
        part = ggml_get_rows(ctx_, part, Given(sight.collect, GGML_TYPE_I32, sight.rows));
      }
      out = Append(ctx_, out, part, 1);
      ggml_build_forward_expand(graph_, out);
    }
    return out;
  }

  ggml_tensor* Translate(const op::MutualAttention& op) {
    const int rows = Rows(op.q);
    const int width = Width(op.q);
    AttentionOperands operands = {
        .queries = Matrix(op.q), .kv = {Matrix(op.k), Matrix(op.v)}, .head_dim = op.head_dim};
    if (source_.fuse) {
      AttentionOperands halves = operands;
      halves.kv = {ggml_cast(ctx_, operands.kv.keys, GGML_TYPE_F16),
                   ggml_cast(ctx_, operands.kv.values, GGML_TYPE_F16)};
      ggml_tensor* fused = Attend(ctx_, AttentionRoute::kGathered, halves);
      known(op.out).fits_half = ggml_backend_supports_op(backend_, fused);
      if (known(op.out).fits_half) return fused;
    }
    ggml_tensor* out = nullptr;
    const int64_t tile = QueryTile(rows, width / op.head_dim);
    for (int64_t first = 0; first < rows; first += tile) {
      const int64_t count = std::min(tile, rows - first);
      operands.queries = RowRange(ctx_, Matrix(op.q), first, count);
      ggml_tensor* part = Attend(ctx_, AttentionRoute::kUnfused, operands);
      out = Append(ctx_, out, Shaped(ctx_, part, width, count), 1);
      ggml_build_forward_expand(graph_, out);
    }
    return out;
  }

  ggml_tensor* Translate(const op::PoolRows& op) {
    ggml_tensor* groups = Shaped(ctx_, known(op.x).tensor, Width(op.x), op.count, shape_.wanted);
    ggml_tensor* sums = ggml_sum_rows(ctx_, ggml_cont(ctx_, ggml_transpose(ctx_, groups)));
    return ggml_scale(ctx_, Shaped(ctx_, sums, Width(op.x), shape_.wanted), op.scale);
  }

  ggml_tensor* Translate(const op::SelectRows& op) {
    known(op.out).fits_half = known(op.x).fits_half;
    if (shape_.wanted == shape_.rows) return known(op.x).tensor;
    return ggml_get_rows(ctx_, Matrix(op.x),
                         Given(shape_.wanted_rows, GGML_TYPE_I32, shape_.wanted));
  }

  ggml_tensor* Translate(const op::RoutedExperts& op) {
    const op::Expert& first = op.experts.front();
    return MixExperts(
        ctx_, graph_,
        {Weight(&first.gate), Weight(&first.up), Weight(&first.down), Weight(&first.scale)},
        InputOfProduct(op.x), Matrix(op.scores), op.active, shape_.guarded, source_.exact);
  }

  ggml_backend_t backend_;
  const GraphSource& source_;
  const Program& program_;
  const StepShape& shape_;
  ggml_context* ctx_;
  ggml_cgraph* graph_;
  ggml_tensor* block_;
  std::vector<Known> values_;  // By Value::id.
  int host_values_ = 0;        // So far.
  std::map<size_t, ggml_tensor*> given_;
  std::map<int, KeysAndValues> written_;                   // By slot.
  std::map<std::pair<int, int>, KeysAndValues> gathered_;  // By slot and set of rows.
};

// The other fault there is with a matrix whose rows do not fill whole subgroups of 8.
bool IsWrongOnLavapipe(const ggml_tensor* node) {
  if (node->op != GGML_OP_MUL_MAT && node->op != GGML_OP_MUL_MAT_ID) return false;
  const int64_t rows = node->ne[node->op == GGML_OP_MUL_MAT ? 1 : 2];
  return std::min(node->ne[0], rows) > kRowsOfSoundTiles || (rows > 8 && node->ne[0] % 8 != 0);
}

void RequireSupport(ggml_backend_t backend, ggml_cgraph* graph) {
  const bool is_lavapipe = IsLavapipe(backend);
  for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) {
    const ggml_tensor* node = ggml_graph_node(graph, i);
    if (is_lavapipe && IsWrongOnLavapipe(node)) {
      Fail("on lavapipe, ggml gets a product of {} x {} x {} wrong; set {}", node->ne[0],
           node->ne[1], node->ne[2], Spell("chunk", "8"));
    }
    const bool is_view = node->op == GGML_OP_VIEW || node->op == GGML_OP_RESHAPE ||
                         node->op == GGML_OP_PERMUTE || node->op == GGML_OP_TRANSPOSE;
    if (is_view || ggml_backend_supports_op(backend, node)) continue;
    const ggml_tensor* operand = node->src[0];
    Fail("{} cannot run {} on {} x {} x {} of {}, for a result of {} x {} x {}",
         ggml_backend_name(backend), ggml_op_desc(node), operand->ne[0], operand->ne[1],
         operand->ne[2], ggml_type_name(operand->type), node->ne[0], node->ne[1], node->ne[2]);
  }
}

}  // namespace

StepGraph RecordStep(ggml_backend_t backend, const GraphSource& source, const StepShape& shape) {
  const size_t tensors = MaxTensors(source, shape);
  StepGraph out = {NewContext(tensors, ggml_graph_overhead_custom(tensors, false))};
  out.graph = ggml_new_graph_custom(out.context.get(), tensors, false);
  out.block = ggml_new_tensor_1d(out.context.get(), GGML_TYPE_I32,
                                 static_cast<int64_t>(shape.block_bytes / sizeof(int32_t)));
  ggml_set_input(out.block);
  ggml_set_output(out.block);  // So that no result is written over it.
  ggml_build_forward_expand(out.graph, out.block);
  Recorder recorder(backend, source, shape, out);
  for (const Operation& operation : source.program.operations) std::visit(recorder, operation);
  for (const Value value : source.program.outputs) out.outputs.push_back(recorder.Output(value));
  RequireSupport(backend, out.graph);
  return out;
}

}  // namespace culet::ggml
