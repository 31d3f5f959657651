#include "backend/device/device_parts.h"

#include <algorithm>
#include <utility>

namespace culet::device {

using Role = DeviceRunner::Role;

DeviceParts::DeviceParts(Session& session, std::shared_ptr<std::deque<DeviceProgram>> programs)
    : programs_(std::move(programs)), stage_(session) {}

DeviceParts::DeviceParts(Session& session, Partition& partition, bool is_text_tower)
    : DeviceParts(session, std::make_shared<std::deque<DeviceProgram>>()) {
  is_whole_ = partition.host.operations.empty();
  const Role role_of_whole = is_text_tower ? Role::kWhole : Role::kCompanion;
  for (Program& part : partition.parts) {
    runners_.emplace_back(programs_->emplace_back(session, std::move(part)), stage_,
                          is_whole_ ? role_of_whole : Role::kPart, is_text_tower);
  }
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

std::unique_ptr<DeviceParts> DeviceParts::Twin(const DeviceParts& whole) {
  const DeviceProgram& program = whole.programs_->front();
  std::unique_ptr<DeviceParts> twin(new DeviceParts(program.session(), whole.programs_));
  twin->runners_.emplace_back(program, twin->stage_, Role::kCompanion, /*counts_attention=*/true);
  return twin;
}

size_t DeviceParts::WeightBytes() const {
  size_t bytes = 0;
  for (const DeviceProgram& program : *programs_) bytes += program.weight_bytes();
  return bytes;
}

StepNeeds DeviceParts::Measure(StepSize size) const {
  StepNeeds most;
  for (const DeviceProgram& program : *programs_) {
    const StepNeeds needs = program.Measure(size);
    most = {std::max(most.scratch_bytes, needs.scratch_bytes),
            std::max(most.host_bytes, needs.host_bytes)};
  }
  return most;
}

bool DeviceParts::Load(Deadline deadline) {
  for (DeviceProgram& program : *programs_) {
    if (!program.Load(deadline)) return false;
  }
  return true;
}

void DeviceParts::Reserve(StepSize size) {
  for (DeviceRunner& runner : runners_) runner.Start({});
  stage_.Release();
  if (size.rows == 0) return;
  for (const DeviceProgram& program : *programs_) {
    stage_.Reserve(*program.RecordLargest(stage_.workspace(), size));
  }
}

void DeviceParts::RunPart(int part, const Step& step, std::span<const FloatRows> inputs,
                          std::span<const FloatRows> outputs) {
  const Program& program = (*programs_)[part].program();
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
  DeviceRunner& runner = runners_[part];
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
