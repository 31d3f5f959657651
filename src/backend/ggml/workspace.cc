#include "backend/ggml/workspace.h"

#include <algorithm>
#include <utility>

#include "backend/ggml/step_graph.h"
#include "backend/ggml/tensors.h"
#include "base/error.h"

namespace culet::ggml {
namespace {

constexpr int kSliceNodes = 128;  // About a layer.

ggml_gallocr_ptr NewAllocator(ggml_backend_t backend) {
  return ggml_gallocr_ptr(ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend)));
}

// Graphs keep the addresses that they were given in one buffer, which they overwrite in turn.
class GgmlWorkspace final : public device::Workspace {
 public:
  explicit GgmlWorkspace(ggml_backend_t backend) : backend_(backend) {}

  std::unique_ptr<device::Graph> Record(const device::GraphSource& source,
                                        const device::StepShape& shape) override;

  void Release() override {
    allocator_.reset();
    ++generation_;
  }

  void Place(ggml_cgraph* graph) {
    if (allocator_ == nullptr) allocator_ = NewAllocator(backend_);
    const size_t before = ggml_gallocr_get_buffer_size(allocator_.get(), 0);
    // Unless told to plan again, ggml reuses its last plan for any graph with as many nodes.
    if (!ggml_gallocr_reserve(allocator_.get(), graph) ||
        !ggml_gallocr_alloc_graph(allocator_.get(), graph)) {
      Release();
      Fail("{} has no room for a step; close what else uses it, or lower {} or {}",
           ggml_backend_name(backend_), Spell("gpu_memory"), Spell("chunk"));
    }
    if (ggml_gallocr_get_buffer_size(allocator_.get(), 0) != before) ++generation_;
  }

  ggml_backend_t backend() const { return backend_; }
  int generation() const { return generation_; }

 private:
  ggml_backend_t backend_;
  ggml_gallocr_ptr allocator_;
  int generation_ = 0;  // Goes up whenever the buffer moves.
};

class GgmlGraph final : public device::Graph {
 public:
  GgmlGraph(GgmlWorkspace& workspace, StepGraph step)
      : workspace_(workspace), backend_(workspace.backend()), step_(std::move(step)) {
    ggml_gallocr_reserve_n_size(NewAllocator(backend_).get(), step_.graph, nullptr, nullptr,
                                &scratch_bytes_);
  }

  size_t ScratchBytes() const override { return scratch_bytes_; }
  bool IsStale() const override { return placed_ && generation_ != workspace_.generation(); }

  void Upload(std::span<const std::byte> block) override {
    if (!std::exchange(placed_, true)) {
      workspace_.Place(step_.graph);
      generation_ = workspace_.generation();
    }
    if (block.empty()) return;
    ggml_backend_tensor_set_async(backend_, step_.block, block.data(), 0, block.size());
  }

  void Compute() override { Queue(step_.graph); }

  bool ComputeSlice(int slice) override {
    const int nodes = ggml_graph_n_nodes(step_.graph);
    const int end = std::min(nodes, (slice + 1) * kSliceNodes);
    slice_context_ = NewContext(0, ggml_graph_overhead_custom(kSliceNodes, false));
    ggml_cgraph* graph = ggml_new_graph_custom(slice_context_.get(), kSliceNodes, false);
    for (int i = slice * kSliceNodes; i < end; ++i) {
      ggml_graph_add_node(graph, ggml_graph_node(step_.graph, i));
    }
    Queue(graph);
    return end == nodes;
  }

  void Download(int output, float* to) override {
    const ggml_tensor* tensor = step_.outputs.at(output);
    ggml_backend_tensor_get_async(backend_, tensor, to, 0, ggml_nbytes(tensor));
  }

 private:
  void Queue(ggml_cgraph* graph) {
    if (ggml_graph_n_nodes(graph) == 0) return;
    const ggml_status status = ggml_backend_graph_compute_async(backend_, graph);
    if (status != GGML_STATUS_SUCCESS) {
      Fail("{} could not run a step: {}", ggml_backend_name(backend_),
           ggml_status_to_string(status));
    }
  }

  GgmlWorkspace& workspace_;
  ggml_backend_t backend_;
  StepGraph step_;
  ggml_context_ptr slice_context_;
  size_t scratch_bytes_ = 0;
  bool placed_ = false;
  int generation_ = -1;
};

std::unique_ptr<device::Graph> GgmlWorkspace::Record(const device::GraphSource& source,
                                                     const device::StepShape& shape) {
  return std::make_unique<GgmlGraph>(*this, RecordStep(backend_, source, shape));
}

}  // namespace

std::unique_ptr<device::Workspace> MakeWorkspace(ggml_backend_t backend) {
  return std::make_unique<GgmlWorkspace>(backend);
}

}  // namespace culet::ggml
