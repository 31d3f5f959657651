// Cuts a program between the host and a device.
#pragma once

#include <functional>
#include <vector>

#include "backend/program.h"

namespace culet::device {

// Both count from the first layer. The head is always on the device.
struct Placement {
  int host_layers = 0;
  int host_expert_layers = 0;  // Those whose routed experts stay on the host. It may be the less.
  bool host_tables = false;    // As in ProgramUse.
};

// Whether each KV slot of the text tower is on the device: it is where its layer is.
std::vector<bool> PlaceSlots(const Program& program, Placement placement);

// `slots`, but with no heads in those that are on the other side.
std::vector<KvShape> SlotsOn(bool device, std::vector<KvShape> slots,
                             const std::vector<bool>& slot_on_device);

bool HasOperationsForHostAlone(const Program& program);

struct Partition {
  // Has an op::Call for each part, in order, with no body yet. Empty if there is no work for it.
  Program host;
  // Their inputs and outputs are those of their calls; without a host, those of the whole. If the
  // last part makes all the program's outputs, it keeps them: then the host has none.
  std::vector<Program> parts;
};

// Attention runs where its slot is, even if its own layer is elsewhere.
Partition Cut(Program program, Placement placement, const std::vector<bool>& slot_on_device);

}  // namespace culet::device
