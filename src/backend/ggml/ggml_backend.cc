#include "backend/ggml/ggml_backend.h"

#include <ggml-cpp.h>
#include <ggml-cpu.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "backend/ggml/resident_tensors.h"
#include "backend/ggml/step_graph.h"
#include "base/error.h"

namespace culet::ggml {
namespace {

// The only code that knows which device runs the graphs.
ggml_backend_ptr OpenDevice(int threads) {
  ggml_backend_ptr device(ggml_backend_cpu_init());
  if (device == nullptr) Fail("ggml could not open its CPU device");
  ggml_backend_cpu_set_n_threads(device.get(), threads);
  return device;
}

// A back end is not told the window, so sliding layers see every position here too.
Step LargestStep(const BackendOptions& options) {
  const Interval all = {0, options.max_positions};
  Step step = {.rows = std::vector(options.max_rows, StepRow{.visible = {all, all}}),
               .page_tables = {{}}};
  for (int row = 0; row < std::min(options.max_wanted, options.max_rows); ++row) {
    step.wanted.push_back(row);
  }
  return step;
}

class GgmlBackend final : public Backend {
 public:
  GgmlBackend(Program program, BackendOptions options)
      : program_(std::move(program)),
        options_(std::move(options)),
        device_(OpenDevice(options_.threads)),
        scratch_(NewAllocator()) {}

  std::string Name() const override {
    return fmt::format("ggml {}", ggml_backend_name(device_.get()));
  }

  Requirements Measure() const override {
    ResidentTensors resident(program_, {1, 1});
    resident.PretendToLoad(device_.get());
    const Step step = LargestStep(options_);
    const StepGraph largest(program_, resident, step);
    Requirements needs = {.weight_bytes = resident.WeightBytes()};
    ggml_gallocr_reserve_n_size(NewAllocator().get(), largest.graph(), nullptr, nullptr,
                                &needs.scratch_bytes);
    for (int slot = 0; slot < std::ssize(program_.kv); ++slot) {
      const ResidentTensors::Cache& page = resident.cache({slot});
      needs.page_bytes[program_.kv[slot].kind] += ggml_nbytes(page.keys) + ggml_nbytes(page.values);
    }
    return needs;
  }

  void Load(PerKind<int> page_capacity) override {
    resident_.emplace(program_, page_capacity).Load(device_.get());
  }

  void Run(const Step& step) override {
    const StepGraph graph(program_, *resident_, step);
    RequireSupport(graph.graph());
    // Unless told to plan again, ggml reuses its last plan for any graph with as many nodes.
    if (!ggml_gallocr_reserve(scratch_.get(), graph.graph()) ||
        !ggml_gallocr_alloc_graph(scratch_.get(), graph.graph())) {
      Fail("{} has no room for a step of {} rows", Name(), step.rows.size());
    }
    graph.inputs().Upload();
    const ggml_status status = ggml_backend_graph_compute(device_.get(), graph.graph());
    if (status != GGML_STATUS_SUCCESS) {
      Fail("{} could not run a step: {}", Name(), ggml_status_to_string(status));
    }
    if (const ggml_tensor* output = graph.output()) {
      output_.resize(ggml_nelements(output));
      ggml_backend_tensor_get(output, output_.data(), 0, ggml_nbytes(output));
    }
  }

  std::span<float> Output(int index) override {
    const size_t width = program_.shape(program_.output).width;
    return std::span(output_).subspan(index * width, width);
  }

  // A device's buffer cannot be given back in part.
  void DiscardPage(KvKind /*kind*/, PageId /*page*/) override {}
  AttentionCounters attention_counters() const override { return {}; }
  std::vector<ProfileEntry> TakeProfile() override { return {}; }

 private:
  ggml_gallocr_ptr NewAllocator() const {
    return ggml_gallocr_ptr(ggml_gallocr_new(ggml_backend_get_default_buffer_type(device_.get())));
  }

  // ggml aborts on an operation that the device lacks.
  void RequireSupport(ggml_cgraph* graph) const {
    for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) {
      const ggml_tensor* node = ggml_graph_node(graph, i);
      if (ggml_backend_supports_op(device_.get(), node)) continue;
      Fail("{} cannot run {} for a result of {} x {} x {}", Name(), ggml_op_desc(node), node->ne[0],
           node->ne[1], node->ne[2]);
    }
  }

  const Program program_;
  const BackendOptions options_;
  const ggml_backend_ptr device_;
  const ggml_gallocr_ptr scratch_;
  std::optional<ResidentTensors> resident_;
  std::vector<float> output_;
};

}  // namespace
}  // namespace culet::ggml

std::unique_ptr<culet::Backend> culet::MakeGgmlBackend(Program program,
                                                       const BackendOptions& options) {
  return std::make_unique<ggml::GgmlBackend>(std::move(program), options);
}
