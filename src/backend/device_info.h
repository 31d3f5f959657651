// What is known of a GPU, and of a model's place on it.
#pragma once

#include <cstddef>
#include <string>

#include "base/kv_page.h"

namespace culet {

struct DeviceInfo {
  std::string name;         // As --device takes it: "cuda:0".
  std::string description;  // The maker's name for it.
  std::string library;      // "ggml 1.0.0"
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  bool shares_host_memory = false;
  bool is_software = false;      // It runs on the CPU, and is of use only for tests.
  bool has_own_kernels = false;  // Culet's; else it runs ggml's graphs.
};

struct DeviceFootprint {
  DeviceInfo device;
  int layers = 0;              // The last ones, which run on the device.
  int host_layers = 0;         // The first ones.
  int host_expert_layers = 0;  // Of the device's, those whose experts stay on the host.
  bool holds_tables = false;   // The embedding tables are among its weights.
  size_t weight_bytes = 0;
  size_t scratch_bytes = 0;
  size_t kv_bytes = 0;
  size_t budget_bytes = 0;
  PerKind<std::string> attention;  // "paged", "gathered", "unfused", or empty if it has none.
};

}  // namespace culet
