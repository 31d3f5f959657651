// What the host computes for one step's graph.
#pragma once

#include <ggml.h>

#include <functional>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "backend/ggml/resident_tensors.h"
#include "backend/program.h"
#include "backend/step.h"

namespace culet::ggml {

// Hands out a graph's input tensors, and fills them once the graph has its memory.
class StepInputs {
 public:
  // What one sequence's rows attend to.
  struct Sight {
    int first_row = 0;                  // In its row set.
    ggml_tensor* cache_rows = nullptr;  // [positions]: all that any of the rows sees.
    ggml_tensor* mask = nullptr;        // [positions, rows]: 0 or minus infinity.
  };

  // Its arguments must outlive it.
  StepInputs(ggml_context* context, const Step& step, const ResidentTensors& resident);
  StepInputs(const StepInputs&) = delete;
  StepInputs& operator=(const StepInputs&) = delete;

  bool IsEmpty(RowSet rows) const { return Rows(rows).empty(); }

  ggml_tensor* Lookup(const op::Lookup& lookup, ValueShape shape);
  ggml_tensor* Angles(const Rope& rope, ValueShape shape);
  // Layers share these three.
  ggml_tensor* Wanted();
  ggml_tensor* WrittenCacheRows(KvKind kind);
  const std::vector<Sight>& Sights(RowSet rows, KvKind kind);

  void Upload() const;

 private:
  std::span<const StepRow> Rows(RowSet rows) const {
    return rows == RowSet::kAll ? step_.rows : wanted_rows_;
  }
  int32_t CacheRow(KvKind kind, int sequence, int position) const {
    return resident_.CacheRow(kind, step_.page_tables[sequence][kind], position);
  }

  ggml_tensor* Indices(int64_t count, const std::function<int32_t(int)>& index);
  ggml_tensor* Floats(int64_t width, std::span<const StepRow> rows,
                      const std::function<void(const StepRow&, float*)>& fill);
  Sight SightOf(int first_row, std::span<const StepRow> rows, KvKind kind);

  ggml_context* context_;
  const Step& step_;
  const ResidentTensors& resident_;
  std::vector<StepRow> wanted_rows_;
  ggml_tensor* wanted_ = nullptr;
  PerKind<ggml_tensor*> written_;
  std::map<std::pair<RowSet, KvKind>, std::vector<Sight>> sights_;
  std::vector<std::function<void()>> uploads_;
};

}  // namespace culet::ggml
