#include "backend/device/partition.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "backend/plan/dataflow.h"

namespace culet::device {
namespace {

// Lookups and angles cost little, so each side that needs one makes its own.
enum class Home : uint8_t { kHost, kDevice, kEither };

// The operations of the first `layers` layers.
int OperationsOf(const Program& program, int layers) {
  layers = std::min(layers, static_cast<int>(program.layer_ends.size()));
  return layers == 0 ? 0 : program.layer_ends[layers - 1];
}

std::vector<Home> ChooseSides(const Program& program, Placement placement,
                              const std::vector<bool>& slot_on_device) {
  std::vector<Home> sides;
  for (const Operation& operation : program.operations) {
    const auto index = static_cast<int>(sides.size());
    bool on_device = index >= OperationsOf(program, placement.host_layers);
    if (const auto* attention = std::get_if<op::Attention>(&operation)) {
      on_device = slot_on_device[attention->kv.slot];
    } else if (IsAnyOf<op::RoutedExperts>(operation)) {
      on_device &= index >= OperationsOf(program, placement.host_expert_layers);
    }
    const bool is_given = IsAnyOf<op::Input, op::Lookup, op::Angles>(operation);
    sides.push_back(is_given ? Home::kEither : on_device ? Home::kDevice : Home::kHost);
  }
  return sides;
}

class Cutter {
 public:
  Cutter(const Program& program, std::vector<Home> sides, const std::vector<bool>& slot_on_device)
      : program_(program),
        sides_(std::move(sides)),
        slot_on_device_(slot_on_device),
        flow_(program),
        result_{.host = Empty(/*device=*/false)} {}

  Partition Finish() && {
    const int count = static_cast<int>(sides_.size());
    for (int i = 0; i < count;) {
      if (sides_[i] == Home::kDevice) {
        const auto end = std::find(sides_.begin() + i, sides_.end(), Home::kHost) - sides_.begin();
        AddPart(std::exchange(i, static_cast<int>(end)), static_cast<int>(end));
        continue;
      }
      if (sides_[i] == Home::kHost) {
        for (const Value value : Operands(program_.operations[i])) ProvideOnHost(value);
        result_.host.operations.push_back(program_.operations[i]);
      }
      ++i;
    }
    const auto is_late = [&](Value value) { return flow_.maker[value.id] >= last_part_; };
    if (sides_.back() == Home::kDevice && std::ranges::all_of(program_.outputs, is_late)) {
      result_.parts.back().outputs = program_.outputs;
      std::get<op::Call>(result_.host.operations.back()).outputs.clear();
      return std::move(result_);
    }
    for (const Value value : program_.outputs) ProvideOnHost(value);
    result_.host.outputs = program_.outputs;
    return std::move(result_);
  }

 private:
  // Values keep their numbers on both sides.
  Program Empty(bool device) const {
    return {.name = program_.name,
            .values = program_.values,
            .kv = SlotsOn(device, program_.kv, slot_on_device_)};
  }

  void ProvideOnHost(Value value) {
    const int maker = flow_.maker[value.id];
    if (sides_[maker] == Home::kEither && on_host_.insert(value.id).second) {
      result_.host.operations.push_back(program_.operations[maker]);
    }
  }

  void AddPart(int first, int end) {
    Program part = Empty(/*device=*/true);
    last_part_ = first;
    op::Call call;
    std::set<int> present;
    for (int i = first; i < end; ++i) {
      if (sides_[i] != Home::kDevice) continue;
      for (const Value value : Operands(program_.operations[i])) {
        if (!present.insert(value.id).second) continue;
        const Operation& maker = program_.operations[flow_.maker[value.id]];
        if (IsAnyOf<op::Lookup, op::Angles>(maker)) {
          part.operations.push_back(maker);
          continue;
        }
        ProvideOnHost(value);
        part.operations.emplace_back(op::Input{static_cast<int>(call.inputs.size()), value});
        call.inputs.push_back(value);
      }
      part.operations.push_back(program_.operations[i]);
      if (const std::optional<Value> out = Result(program_.operations[i])) {
        present.insert(out->id);
        const std::vector<int>& readers = flow_.readers[out->id];
        if (!readers.empty() && readers.back() >= end) call.outputs.push_back(*out);
      }
    }
    part.outputs = call.outputs;
    result_.parts.push_back(std::move(part));
    result_.host.operations.emplace_back(std::move(call));
  }

  const Program& program_;
  const std::vector<Home> sides_;  // By operation.
  const std::vector<bool>& slot_on_device_;
  const Dataflow flow_;
  int last_part_ = 0;  // Its first operation.
  std::set<int> on_host_;
  Partition result_;
};

}  // namespace

std::vector<bool> PlaceSlots(const Program& program, Placement placement) {
  std::vector<bool> on_device(program.kv.size(), true);
  for (int i = 0; i < OperationsOf(program, placement.host_layers); ++i) {
    if (const auto* store = std::get_if<op::StoreKv>(&program.operations[i])) {
      on_device[store->kv.slot] = false;
    }
  }
  return on_device;
}

std::vector<KvShape> SlotsOn(bool device, std::vector<KvShape> slots,
                             const std::vector<bool>& slot_on_device) {
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    if (slot_on_device[slot] != device) slots[slot].heads = 0;
  }
  return slots;
}

bool HasOperationsForHostAlone(const Program& program) {
  return std::ranges::any_of(program.operations,
                             IsAnyOf<op::Activate, op::MaskedRelu, op::StridedConvolution,
                                     op::CausalConvolution, op::BandedAttention, op::Call>);
}

Partition Cut(Program program, Placement placement, const std::vector<bool>& slot_on_device) {
  std::vector<Home> sides = ChooseSides(program, placement, slot_on_device);
  if (std::ranges::count(sides, Home::kHost) > 0) {
    return Cutter(program, std::move(sides), slot_on_device).Finish();
  }
  Partition whole;
  whole.parts.push_back(std::move(program));
  return whole;
}

}  // namespace culet::device
