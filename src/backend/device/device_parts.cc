#include "backend/device/device_parts.h"

#include <algorithm>
#include <utility>

namespace culet::device {

DeviceParts::DeviceParts(GpuSession& session, Partition& partition, ProgramUse use)
    : count_(static_cast<int>(partition.parts.size())),
      is_whole_(partition.host.operations.empty()),
      has_outputs_(partition.host.outputs.empty()) {
  use.is_whole = is_whole_;
  parts_ = session.MakeParts(std::move(partition.parts), use);
  int part = 0;
  for (Operation& operation : partition.host.operations) {
    if (auto* call = std::get_if<op::Call>(&operation)) {
      call->body = [this, index = part++](const Step& step, std::span<const FloatRows> inputs,
                                          std::span<const FloatRows> outputs) {
        RunPart(index, step, inputs, outputs);
      };
    }
  }
}

void DeviceParts::RunPart(int part, const Step& step, std::span<const FloatRows> inputs,
                          std::span<const FloatRows> outputs) {
  const Program& program = parts_->program(part);
  const auto rows_of = [&](const ValueShape& shape) {
    return shape.rows == RowSet::kAll ? step.rows.size() : step.wanted.size();
  };
  part_step_ = step;
  part_step_.inputs.resize(inputs.size());
  part_inputs_.resize(std::max(part_inputs_.size(), inputs.size()));
  for (const Operation& operation : program.operations) {
    const auto* input = std::get_if<op::Input>(&operation);
    if (input == nullptr) continue;
    const ValueShape& shape = program.shape(input->out);
    const FloatRows& from = inputs[input->index];
    std::vector<float>& packed = part_inputs_[input->index];
    packed.resize(rows_of(shape) * shape.width);
    for (size_t row = 0; row < rows_of(shape); ++row) {
      std::copy_n(from.data + row * from.stride, shape.width, &packed[row * shape.width]);
    }
    part_step_.inputs[input->index] = packed;
  }
  Runner& runner = parts_->runner(part);
  runner.Run(part_step_);
  for (int output = 0; output < std::ssize(outputs); ++output) {
    const auto rows = static_cast<int>(rows_of(program.shape(program.outputs[output])));
    for (int row = 0; row < rows; ++row) {
      std::ranges::copy(runner.Output(row, output),
                        outputs[output].data + row * outputs[output].stride);
    }
  }
}

}  // namespace culet::device
