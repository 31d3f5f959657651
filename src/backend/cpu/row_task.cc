#include "backend/cpu/row_task.h"

#include <cstring>

namespace culet::cpu {
namespace {

class RowTask {
 public:
  RowTask(const RowContext& context, int row, int step_row, std::byte* own)
      : context_(context), kernels_(context.kernels), row_(row), step_row_(step_row), own_(own) {}

  void operator()(const op::Lookup* op) const {
    LookUpRow(*op, Input().token, Width(op->out), Floats(op->out));
  }

  void operator()(const op::Angles* op) const {
    ComputeAngles(context_.frequencies.find(op->rope)->second, Input().position, Floats(op->out));
  }

  void operator()(const op::Norm* op) const {
    const float* gain = op->gain.empty() ? nullptr : op->gain.data();
    for (int i = 0; i < Width(op->x); i += op->width) {
      kernels_.norm(Floats(op->x) + i, gain, op->width, op->epsilon, Floats(op->out) + i);
    }
  }

  void operator()(const op::GeluGate* op) const {
    kernels_.gelu_gate(Floats(op->gate), Floats(op->x), Width(op->x), Floats(op->out));
  }

  void operator()(const op::Add* op) const {
    kernels_.add(Floats(op->a), Floats(op->b), op->scale, Width(op->a), Floats(op->out));
  }

  void operator()(const op::Rotate* op) const {
    for (int i = 0; i < Width(op->x); i += op->head_dim) {
      kernels_.rotate(Floats(op->x) + i, Floats(op->angles), Width(op->angles) / 2, op->head_dim,
                      Floats(op->out) + i);
    }
  }

  void operator()(const op::StoreKv* op) const {
    const KvPages::Layer& layer = context_.pages.layer(op->kv);
    const int position = Input().position;
    const PageId page =
        context_.step.page_tables[Input().sequence][layer.shape.kind][position / kPagePositions];
    for (int head = 0; head < layer.shape.heads; ++head) {
      const int first = head * layer.shape.head_dim;
      context_.attention.store(layer.layout, Floats(op->k) + first, Floats(op->v) + first,
                               position % kPagePositions, context_.pages.Head(layer, page, head));
    }
  }

  void operator()(const op::SelectRows* op) const {
    std::memcpy(Floats(op->out), Row(context_.plan.buffers[op->x.id].floats, step_row_),
                Width(op->x) * sizeof(float));
  }

  void operator()(Quantize op) const {
    std::byte* blocks = Row(context_.plan.buffers[op.x.id].blocks, row_);
    kernels_.quantize(Floats(op.x), Width(op.x), reinterpret_cast<ActivationBlock*>(blocks));
  }

 private:
  const StepRow& Input() const { return context_.step.rows[step_row_]; }
  int Width(Value value) const { return context_.program.shape(value).width; }

  std::byte* Row(const Buffer& buffer, int row) const {
    return buffer.per_thread ? own_ + buffer.offset
                             : context_.shared + buffer.offset + row * buffer.stride;
  }

  float* Floats(Value value) const {
    return reinterpret_cast<float*>(Row(context_.plan.buffers[value.id].floats, row_));
  }

  const RowContext& context_;
  const KernelTable& kernels_;
  int row_;
  int step_row_;
  std::byte* own_;
};

}  // namespace

void RunRowTask(const RowContext& context, const RowPhase& phase, int row, int step_row,
                std::byte* own) {
  const RowTask task(context, row, step_row, own);
  for (const RowPhase::Op& op : phase.ops) std::visit(task, op);
}

}  // namespace culet::cpu
