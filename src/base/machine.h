// What this process may use of the machine.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

namespace culet {

// The tightest limits among a process's control group and its ancestors, version 1 or 2.
struct CgroupLimits {
  std::optional<size_t> free_memory;  // The limit, less what is in use and cannot be reclaimed.
  std::optional<double> cpus;
};

// `root` holds proc/ and sys/.
CgroupLimits ReadCgroupLimits(const std::filesystem::path& root = "/");

// Bytes that could be allocated without swapping or meeting a control group's limit.
size_t AvailableMemory();

// The most bytes that this program has had resident.
size_t PeakResidentMemory();

// The physical cores that this process may run on, within its CPU quota. Efficiency cores are left
// out: a step waits for its slowest task.
int DefaultThreadCount();

}  // namespace culet
