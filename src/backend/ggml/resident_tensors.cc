#include "backend/ggml/resident_tensors.h"

#include "base/error.h"

namespace culet::ggml {
namespace {

Tensor AsRow(std::span<const float> values) {
  return {Format::kF32, 1, std::ssize(values), std::as_bytes(values).data()};
}

void Upload(const std::vector<Tensor>& stack, ggml_tensor* tensor) {
  std::vector<float> floats(tensor->ne[0]);
  const size_t row_bytes = floats.size() * sizeof(float);
  size_t offset = 0;
  for (const Tensor& matrix : stack) {
    for (int64_t row = 0; row < matrix.rows; ++row, offset += row_bytes) {
      DecodeRow(matrix, row, 0, floats);
      ggml_backend_tensor_set(tensor, floats.data(), offset, row_bytes);
    }
    matrix.DropPages();
  }
}

}  // namespace

ResidentTensors::ResidentTensors(const Program& program, PerKind<int> page_capacity)
    : page_capacity_(page_capacity) {
  for (const Operation& operation : program.operations) AddWeights(operation);
  const size_t tensors = weights_.size() + 2 * program.kv.size();
  context_.reset(ggml_init({.mem_size = tensors * ggml_tensor_overhead(), .no_alloc = true}));
  for (auto& [member, weight] : weights_) {
    const Tensor& first = weight.stack.front();
    weight.tensor = ggml_new_tensor_3d(context_.get(), GGML_TYPE_F32, first.cols, first.rows,
                                       std::ssize(weight.stack));
  }
  for (const KvShape& shape : program.kv) {
    ggml_tensor* keys =
        ggml_new_tensor_2d(context_.get(), GGML_TYPE_F32, shape.heads * shape.head_dim,
                           int64_t{page_capacity[shape.kind]} * kPagePositions);
    caches_.push_back({keys, ggml_dup_tensor(context_.get(), keys)});
  }
}

void ResidentTensors::AddWeights(const Operation& operation) {
  const auto add = [this](const void* member, const Tensor& matrix) {
    weights_[member].stack.push_back(matrix);
  };
  if (const auto* norm = std::get_if<op::Norm>(&operation)) {
    if (!norm->gain.empty()) add(&norm->gain, AsRow(norm->gain));
  } else if (const auto* linear = std::get_if<op::Linear>(&operation)) {
    add(&linear->weight, linear->weight);
  } else if (const auto* gated = std::get_if<op::GatedLinear>(&operation)) {
    add(&gated->gate, gated->gate);
    add(&gated->up, gated->up);
  } else if (const auto* routed = std::get_if<op::RoutedExperts>(&operation)) {
    const op::Expert& first = routed->experts.front();
    for (const op::Expert& expert : routed->experts) {
      add(&first.gate, expert.gate);
      add(&first.up, expert.up);
      add(&first.down, expert.down);
      add(&first.scale, AsRow({&expert.scale, 1}));
    }
  }
}

size_t ResidentTensors::WeightBytes() const {
  size_t bytes = 0;
  for (const auto& [member, weight] : weights_) bytes += ggml_nbytes(weight.tensor);
  return bytes;
}

// The caches need no clearing: attention gathers only the rows that were written.
void ResidentTensors::Load(ggml_backend_t device) {
  buffer_.reset(ggml_backend_alloc_ctx_tensors(context_.get(), device));
  if (buffer_ == nullptr) {
    Fail("ggml's {} device has no room for the weights and the KV cache",
         ggml_backend_name(device));
  }
  for (const auto& [member, weight] : weights_) Upload(weight.stack, weight.tensor);
}

void ResidentTensors::PretendToLoad(ggml_backend_t device) {
  buffer_.reset(ggml_backend_alloc_buffer(device, 0));
  for (ggml_tensor* tensor = ggml_get_first_tensor(context_.get()); tensor != nullptr;
       tensor = ggml_get_next_tensor(context_.get(), tensor)) {
    tensor->buffer = buffer_.get();
  }
}

int32_t ResidentTensors::CacheRow(KvKind kind, std::span<const PageId> table, int position) const {
  const int index = position / kPagePositions;
  const PageId page = index < std::ssize(table) ? table[index] : kNoPage;
  if (page < 0 || page >= page_capacity_[kind]) {
    Fail("position {} is on page {}, but should be on one from 0 to {}", position, page,
         page_capacity_[kind] - 1);
  }
  return page * kPagePositions + position % kPagePositions;
}

}  // namespace culet::ggml
