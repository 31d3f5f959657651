#include "backend/ggml/step_inputs.h"

#include <algorithm>
#include <cmath>

namespace culet::ggml {

StepInputs::StepInputs(ggml_context* context, const Step& step, const ResidentTensors& resident)
    : context_(context), step_(step), resident_(resident) {
  for (const int row : step.wanted) wanted_rows_.push_back(step.rows[row]);
}

ggml_tensor* StepInputs::Indices(int64_t count, const std::function<int32_t(int)>& index) {
  ggml_tensor* tensor = ggml_new_tensor_1d(context_, GGML_TYPE_I32, count);
  ggml_set_input(tensor);
  uploads_.emplace_back([=] {
    std::vector<int32_t> indices(count);
    for (int i = 0; i < count; ++i) indices[i] = index(i);
    ggml_backend_tensor_set(tensor, indices.data(), 0, ggml_nbytes(tensor));
  });
  return tensor;
}

ggml_tensor* StepInputs::Floats(int64_t width, std::span<const StepRow> rows,
                                const std::function<void(const StepRow&, float*)>& fill) {
  ggml_tensor* tensor = ggml_new_tensor_2d(context_, GGML_TYPE_F32, width, std::ssize(rows));
  ggml_set_input(tensor);
  uploads_.emplace_back([=] {
    std::vector<float> floats(width * rows.size());
    for (size_t i = 0; i < rows.size(); ++i) fill(rows[i], &floats[i * width]);
    ggml_backend_tensor_set(tensor, floats.data(), 0, ggml_nbytes(tensor));
  });
  return tensor;
}

ggml_tensor* StepInputs::Lookup(const op::Lookup& lookup, ValueShape shape) {
  return Floats(shape.width, Rows(shape.rows), [lookup, shape](const StepRow& row, float* out) {
    LookUpRow(lookup, row.token, shape.width, out);
  });
}

ggml_tensor* StepInputs::Angles(const Rope& rope, ValueShape shape) {
  return Floats(shape.width, Rows(shape.rows),
                [frequencies = Frequencies(rope)](const StepRow& row, float* out) {
                  ComputeAngles(frequencies, row.position, out);
                });
}

ggml_tensor* StepInputs::Wanted() {
  if (wanted_ == nullptr) {
    wanted_ = Indices(std::ssize(step_.wanted), [this](int i) { return step_.wanted[i]; });
  }
  return wanted_;
}

ggml_tensor* StepInputs::WrittenCacheRows(KvKind kind) {
  if (written_[kind] == nullptr) {
    written_[kind] = Indices(std::ssize(step_.rows), [this, kind](int i) {
      return CacheRow(kind, step_.rows[i].sequence, step_.rows[i].position);
    });
  }
  return written_[kind];
}

// Each sequence attends apart: under one mask for all, a NaN in one would spread to the others.
const std::vector<StepInputs::Sight>& StepInputs::Sights(RowSet rows, KvKind kind) {
  std::vector<Sight>& sights = sights_[{rows, kind}];
  if (!sights.empty()) return sights;
  const std::span<const StepRow> all = Rows(rows);
  for (int first = 0, end = 0; first < std::ssize(all); first = end) {
    while (end < std::ssize(all) && all[end].sequence == all[first].sequence) ++end;
    sights.push_back(SightOf(first, all.subspan(first, end - first), kind));
  }
  return sights;
}

StepInputs::Sight StepInputs::SightOf(int first_row, std::span<const StepRow> rows, KvKind kind) {
  std::vector<int> positions;
  int next = 0;
  for (const StepRow& row : rows) {
    const Interval seen = row.visible[kind];
    for (next = std::max(next, seen.begin); next < seen.end; ++next) positions.push_back(next);
  }
  const auto cache_row = [this, kind, sequence = rows.front().sequence, positions](int i) {
    return CacheRow(kind, sequence, positions[i]);
  };
  const auto mask = [kind, positions](const StepRow& row, float* out) {
    const Interval seen = row.visible[kind];
    for (const int at : positions) *out++ = seen.begin <= at && at < seen.end ? 0 : -INFINITY;
  };
  const int64_t count = std::ssize(positions);
  return {first_row, Indices(count, cache_row), Floats(count, rows, mask)};
}

void StepInputs::Upload() const {
  for (const auto& upload : uploads_) upload();
}

}  // namespace culet::ggml
