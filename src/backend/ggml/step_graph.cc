#include "backend/ggml/step_graph.h"

namespace culet::ggml {
namespace {

// ggml aborts if a context fills up, so this is above what any translation makes: for one sequence
// in attention, and without the two that each active expert adds.
constexpr size_t kMaxTensorsPerOperation = 32;

size_t MaxTensors(const Program& program, const Step& step) {
  size_t tensors = 0;
  for (const Operation& operation : program.operations) {
    const bool attends = std::holds_alternative<op::Attention>(operation);
    tensors += kMaxTensorsPerOperation * (attends ? step.page_tables.size() : 1);
    if (const auto* routed = std::get_if<op::RoutedExperts>(&operation)) {
      tensors += 2 * routed->active;
    }
  }
  return tensors;
}

ggml_context* NewContext(size_t tensors) {
  const size_t bytes =
      tensors * ggml_tensor_overhead() + ggml_graph_overhead_custom(tensors, false);
  return ggml_init({.mem_size = bytes, .no_alloc = true});
}

ggml_tensor* Product(ggml_context* ctx, ggml_tensor* matrix, ggml_tensor* x) {
  ggml_tensor* product = ggml_mul_mat(ctx, matrix, x);
  ggml_mul_mat_set_prec(product, GGML_PREC_F32);  // Gemma's activations overflow float16.
  return product;
}

// Spelled out, because on the CPU ggml's own GELU looks its input up in a float16 table.
ggml_tensor* GeluGate(ggml_context* ctx, ggml_tensor* gate, ggml_tensor* x) {
  constexpr float kSlope = 2 * 0.7978845608F;  // 2 sqrt(2 / pi)
  ggml_tensor* slope = ggml_scale_bias(ctx, ggml_sqr(ctx, gate), kSlope * 0.044715F, kSlope);
  return ggml_mul(ctx, ggml_mul(ctx, gate, ggml_sigmoid(ctx, ggml_mul(ctx, gate, slope))), x);
}

// [width, rows] as [run, width / run, rows].
ggml_tensor* InRuns(ggml_context* ctx, ggml_tensor* x, int64_t run) {
  return ggml_reshape_3d(ctx, x, run, x->ne[0] / run, x->ne[1]);
}

// Channels [first, first + count) of each run.
ggml_tensor* Channels(ggml_context* ctx, ggml_tensor* runs, int64_t first, int64_t count) {
  return ggml_view_3d(ctx, runs, count, runs->ne[1], runs->ne[2], runs->nb[1], runs->nb[2],
                      first * runs->nb[0]);
}

}  // namespace

template <typename Op>
void StepGraph::Record(const Op& op) {
  if (inputs_.IsEmpty(program_.shape(op.out).rows)) return;
  values_[op.out.id] = Translate(op);
  ggml_build_forward_expand(graph_, at(op.out));
}

void StepGraph::Record(const op::StoreKv& op) {
  ggml_tensor* rows = inputs_.WrittenCacheRows(program_.kv[op.kv.slot].kind);
  const auto store = [&](ggml_tensor* cache, Value value) {
    ggml_tensor* written = ggml_set_rows(ctx_, cache, at(value), rows);
    ggml_build_forward_expand(graph_, written);
    return written;
  };
  const ResidentTensors::Cache& cache = resident_.cache(op.kv);
  caches_[op.kv.slot] = {store(cache.keys, op.k), store(cache.values, op.v)};
}

StepGraph::StepGraph(const Program& program, const ResidentTensors& resident, const Step& step)
    : program_(program),
      resident_(resident),
      max_tensors_(MaxTensors(program, step)),
      owned_context_(NewContext(max_tensors_)),
      ctx_(owned_context_.get()),
      graph_(ggml_new_graph_custom(ctx_, max_tensors_, false)),
      inputs_(ctx_, step, resident),
      values_(program.values.size()),
      caches_(program.kv.size()) {
  for (const Operation& operation : program.operations) {
    std::visit([this](const auto& op) { Record(op); }, operation);
  }
  if (output() != nullptr) ggml_set_output(output());
}

ggml_tensor* StepGraph::Translate(const op::Lookup& op) {
  return inputs_.Lookup(op, program_.shape(op.out));
}

ggml_tensor* StepGraph::Translate(const op::Angles& op) {
  return inputs_.Angles(op.rope, program_.shape(op.out));
}

ggml_tensor* StepGraph::Translate(const op::Norm& op) {
  ggml_tensor* runs = ggml_rms_norm(ctx_, InRuns(ctx_, at(op.x), op.width), op.epsilon);
  if (!op.gain.empty()) runs = ggml_mul(ctx_, runs, resident_.weight(&op.gain));
  return ggml_reshape(ctx_, runs, at(op.x));
}

ggml_tensor* StepGraph::Translate(const op::Linear& op) {
  return Product(ctx_, resident_.weight(&op.weight), at(op.x));
}

ggml_tensor* StepGraph::Translate(const op::GatedLinear& op) {
  return GeluGate(ctx_, Product(ctx_, resident_.weight(&op.gate), at(op.x)),
                  Product(ctx_, resident_.weight(&op.up), at(op.x)));
}

ggml_tensor* StepGraph::Translate(const op::GeluGate& op) {
  return GeluGate(ctx_, at(op.gate), at(op.x));
}

ggml_tensor* StepGraph::Translate(const op::Add& op) {
  ggml_tensor* sum = ggml_add(ctx_, at(op.a), at(op.b));
  return op.scale == 1 ? sum : ggml_scale(ctx_, sum, op.scale);
}

ggml_tensor* StepGraph::Translate(const op::Rotate& op) {
  const int pairs = program_.shape(op.angles).width / 2;
  const int half = op.head_dim / 2;
  ggml_tensor* angles = InRuns(ctx_, at(op.angles), 2 * pairs);
  ggml_tensor* cos = Channels(ctx_, angles, 0, pairs);
  ggml_tensor* sin = Channels(ctx_, angles, pairs, pairs);
  ggml_tensor* heads = InRuns(ctx_, at(op.x), op.head_dim);
  ggml_tensor* a = Channels(ctx_, heads, 0, pairs);
  ggml_tensor* b = Channels(ctx_, heads, half, pairs);
  ggml_tensor* low = ggml_sub(ctx_, ggml_mul(ctx_, a, cos), ggml_mul(ctx_, b, sin));
  ggml_tensor* high = ggml_add(ctx_, ggml_mul(ctx_, b, cos), ggml_mul(ctx_, a, sin));
  if (pairs < half) {
    low = ggml_concat(ctx_, low, Channels(ctx_, heads, pairs, half - pairs), 0);
    high = ggml_concat(ctx_, high, Channels(ctx_, heads, half + pairs, half - pairs), 0);
  }
  return ggml_reshape(ctx_, ggml_concat(ctx_, low, high, 0), at(op.x));
}

ggml_tensor* StepGraph::Attend(const op::Attention& op, const StepInputs::Sight& sight) {
  const int head_dim = program_.kv[op.kv.slot].head_dim;
  const auto by_head = [&](ggml_tensor* x) {  // [head_dim, rows or positions, heads]
    return ggml_permute(ctx_, InRuns(ctx_, x, head_dim), 0, 2, 1, 3);
  };
  const ResidentTensors::Cache& cache = caches_[op.kv.slot];
  ggml_tensor* keys = by_head(ggml_get_rows(ctx_, cache.keys, sight.cache_rows));
  ggml_tensor* values = by_head(ggml_get_rows(ctx_, cache.values, sight.cache_rows));
  ggml_tensor* all = at(op.q);
  ggml_tensor* queries = ggml_view_2d(ctx_, all, all->ne[0], sight.mask->ne[1], all->nb[1],
                                      sight.first_row * all->nb[1]);
  ggml_tensor* scores = Product(ctx_, keys, by_head(queries));
  ggml_tensor* weights = ggml_soft_max_ext(ctx_, scores, sight.mask, op.scale, 0);
  ggml_tensor* mixed = Product(ctx_, ggml_cont(ctx_, ggml_transpose(ctx_, values)), weights);
  return ggml_cont_2d(ctx_, ggml_permute(ctx_, mixed, 0, 2, 1, 3), queries->ne[0], queries->ne[1]);
}

ggml_tensor* StepGraph::Translate(const op::Attention& op) {
  ggml_tensor* out = nullptr;
  for (const StepInputs::Sight& sight :
       inputs_.Sights(program_.shape(op.q).rows, program_.kv[op.kv.slot].kind)) {
    ggml_tensor* part = Attend(op, sight);
    out = out == nullptr ? part : ggml_concat(ctx_, out, part, 1);
  }
  return out;
}

ggml_tensor* StepGraph::Translate(const op::SelectRows& op) {
  return ggml_get_rows(ctx_, at(op.x), inputs_.Wanted());
}

// ggml's sort is not stable, so of two experts with the very same score it may take either.
ggml_tensor* StepGraph::Translate(const op::RoutedExperts& op) {
  const op::Expert& first = op.experts.front();
  const int64_t width = at(op.x)->ne[0];
  const int64_t rows = at(op.x)->ne[1];
  ggml_tensor* chosen = ggml_argsort_top_k(ctx_, at(op.scores), op.active);  // [active, rows]
  const auto of_chosen = [&](ggml_tensor* per_expert) {                      // From [experts, rows]
    ggml_tensor* picked = ggml_get_rows(ctx_, InRuns(ctx_, per_expert, 1), chosen);
    return ggml_reshape_2d(ctx_, picked, op.active, rows);
  };
  const auto product = [&](const Tensor& matrix, ggml_tensor* x) {
    return ggml_mul_mat_id(ctx_, resident_.weight(&matrix), x, chosen);
  };

  ggml_tensor* scales =
      ggml_reshape_1d(ctx_, resident_.weight(&first.scale), std::ssize(op.experts));
  ggml_tensor* weights = ggml_mul(ctx_, ggml_soft_max(ctx_, of_chosen(at(op.scores))),
                                  of_chosen(ggml_repeat(ctx_, scales, at(op.scores))));
  ggml_tensor* x = InRuns(ctx_, at(op.x), width);
  ggml_tensor* inner = GeluGate(ctx_, product(first.gate, x), product(first.up, x));
  ggml_tensor* terms = ggml_mul(ctx_, product(first.down, inner), InRuns(ctx_, weights, 1));

  ggml_tensor* sum = nullptr;
  for (int rank = 0; rank < op.active; ++rank) {
    ggml_tensor* term = ggml_view_2d(ctx_, terms, width, rows, terms->nb[2], rank * terms->nb[1]);
    sum = rank == 0 ? term : ggml_add(ctx_, sum, term);
  }
  return sum;
}

}  // namespace culet::ggml
