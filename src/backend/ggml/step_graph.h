// One step of a program, as a ggml graph.
#pragma once

#include <ggml-cpp.h>

#include <vector>

#include "backend/ggml/resident_tensors.h"
#include "backend/ggml/step_inputs.h"
#include "backend/program.h"
#include "backend/step.h"

namespace culet::ggml {

class StepGraph {
 public:
  // Takes none of the device's memory. Its arguments must outlive it.
  StepGraph(const Program& program, const ResidentTensors& resident, const Step& step);

  ggml_cgraph* graph() const { return graph_; }
  const StepInputs& inputs() const { return inputs_; }
  // [width, wanted rows], or null if no row is wanted.
  ggml_tensor* output() const { return at(program_.output); }

 private:
  ggml_tensor* at(Value value) const { return values_[value.id]; }

  template <typename Op>
  void Record(const Op& op);
  void Record(const op::StoreKv& op);

  // Each returns [width, rows], contiguous.
  ggml_tensor* Translate(const op::Lookup& op);
  ggml_tensor* Translate(const op::Angles& op);
  ggml_tensor* Translate(const op::Norm& op);
  ggml_tensor* Translate(const op::Linear& op);
  ggml_tensor* Translate(const op::GatedLinear& op);
  ggml_tensor* Translate(const op::GeluGate& op);
  ggml_tensor* Translate(const op::Add& op);
  ggml_tensor* Translate(const op::Rotate& op);
  ggml_tensor* Translate(const op::Attention& op);
  ggml_tensor* Translate(const op::SelectRows& op);
  ggml_tensor* Translate(const op::RoutedExperts& op);

  ggml_tensor* Attend(const op::Attention& op, const StepInputs::Sight& sight);

  const Program& program_;
  const ResidentTensors& resident_;
  const size_t max_tensors_;
  const ggml_context_ptr owned_context_;
  ggml_context* const ctx_;
  ggml_cgraph* const graph_;
  StepInputs inputs_;
  std::vector<ggml_tensor*> values_;            // By Value::id.
  std::vector<ResidentTensors::Cache> caches_;  // By Kv::slot, once this step has written them.
};

}  // namespace culet::ggml
