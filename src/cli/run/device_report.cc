#include "cli/run/device_report.h"

#include "base/format.h"
#include "base/memory.h"

namespace culet {

Json DeviceJson(const DeviceInfo& device) {
  return {{"name", device.name},
          {"description", device.description},
          {"library", device.library},
          {"free_bytes", device.free_bytes},
          {"total_bytes", device.total_bytes},
          {"shares_host_memory", device.shares_host_memory},
          {"software", device.is_software}};
}

Json GpuFootprintJson(const DeviceFootprint& footprint) {
  return {{"device", DeviceJson(footprint.device)},
          {"layers", footprint.layers},
          {"host_layers", footprint.host_layers},
          {"host_expert_layers", footprint.host_expert_layers},
          {"holds_tables", footprint.holds_tables},
          {"weight_bytes", footprint.weight_bytes},
          {"scratch_bytes", footprint.scratch_bytes},
          {"kv_bytes", footprint.kv_bytes},
          {"budget_bytes", footprint.budget_bytes},
          {"sliding_attention", footprint.attention.sliding},
          {"global_attention", footprint.attention.global}};
}

std::string DescribeDevice(const DeviceInfo& device) {
  return fmt::format("{}{}, {} of {} free, {}", device.description,
                     device.is_software ? " (software)" : "", HumanBytes(device.free_bytes),
                     HumanBytes(device.total_bytes), device.library);
}

std::string DescribePlacement(const DeviceFootprint& footprint) {
  std::string text =
      fmt::format("{} of {} layers", footprint.layers, footprint.layers + footprint.host_layers);
  if (footprint.host_expert_layers > 0) {
    text += fmt::format(", but the experts of {} on the CPU", footprint.host_expert_layers);
  }
  return text;
}

std::string DescribeRoutes(const DeviceFootprint& footprint) {
  const auto shown = [](const std::string& route) { return route.empty() ? "none" : route; };
  return fmt::format("sliding: {}, global: {}", shown(footprint.attention.sliding),
                     shown(footprint.attention.global));
}

}  // namespace culet
