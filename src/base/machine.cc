#include "base/machine.h"

#include <hwloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

namespace culet {
namespace {

namespace fs = std::filesystem;

// The first number in a file; none for "max", -1 or a missing file.
std::optional<double> ReadLimit(const fs::path& file) {
  double value = 0;
  if (std::ifstream(file) >> value && value >= 0) return value;
  return std::nullopt;
}

// The number after `key` in a file of "key number" lines.
std::optional<double> ReadField(const fs::path& file, std::string_view key) {
  std::ifstream stream(file);
  double value = 0;
  for (std::string word; stream >> word;) {
    if (word == key && stream >> value) return value;
  }
  return std::nullopt;
}

template <typename T>
void Tighten(std::optional<T>& limit, T value) {
  limit = std::min(limit.value_or(value), value);
}

void ReadMemoryLimit(const fs::path& group, bool version2, CgroupLimits& limits) {
  constexpr double kUnlimited = 1e18;  // Version 1 spells "no limit" as nearly 2^63.
  const auto limit = ReadLimit(group / (version2 ? "memory.max" : "memory.limit_in_bytes"));
  if (!limit || *limit > kUnlimited) return;
  const double used = ReadField(group / "memory.stat", version2 ? "anon" : "total_rss").value_or(0);
  Tighten(limits.free_memory, static_cast<size_t>(std::max(*limit - used, 0.0)));
}

void ReadCpuLimit(const fs::path& group, bool version2, CgroupLimits& limits) {
  double quota = 0;
  double period = 0;
  if (version2) {
    std::ifstream(group / "cpu.max") >> quota >> period;
  } else {
    quota = ReadLimit(group / "cpu.cfs_quota_us").value_or(0);
    period = ReadLimit(group / "cpu.cfs_period_us").value_or(0);
  }
  if (quota > 0 && period > 0) Tighten(limits.cpus, quota / period);
}

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

int CountCores(hwloc_topology_t topology, hwloc_const_bitmap_t cpus) {
  int count = 0;
  hwloc_obj_t core = nullptr;
  while ((core = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_CORE, core)) != nullptr) {
    count += hwloc_bitmap_intersects(core->cpuset, cpus);
  }
  return count;
}

// 0 if the topology cannot be read.
int FastPhysicalCores() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return 0;
  const std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> owner(
      topology, hwloc_topology_destroy);
  if (hwloc_topology_load(topology) != 0) return 0;

  const Bitmap usable(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  if (hwloc_get_cpubind(topology, usable.get(), HWLOC_CPUBIND_PROCESS) != 0) {
    hwloc_bitmap_copy(usable.get(), hwloc_topology_get_allowed_cpuset(topology));
  }
  const int all = CountCores(topology, usable.get());

  // Kinds also differ by a mere step in top frequency, so only a stated core type counts.
  const Bitmap kind_cpus(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  for (int kind = 0; kind < hwloc_cpukinds_get_nr(topology, 0); ++kind) {
    unsigned count = 0;
    hwloc_info_s* facts = nullptr;
    hwloc_cpukinds_get_info(topology, kind, kind_cpus.get(), nullptr, &count, &facts, 0);
    const bool efficiency_cores = std::any_of(facts, facts + count, [](const hwloc_info_s& fact) {
      const std::string_view name = fact.name;
      const std::string_view value = fact.value;
      return (name == "CoreType" && value == "IntelAtom") ||
             (name == "DarwinCompatible" &&
              (value.find("icestorm") != value.npos || value.find("blizzard") != value.npos ||
               value.find("sawtooth") != value.npos));
    });
    if (efficiency_cores) hwloc_bitmap_andnot(usable.get(), usable.get(), kind_cpus.get());
  }
  const int fast = CountCores(topology, usable.get());
  return fast > 0 ? fast : all;
}

}  // namespace

CgroupLimits ReadCgroupLimits(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream membership(root / "proc/self/cgroup");
  // Lines are "id:controllers:path"; version 2 names no controllers.
  for (std::string line; std::getline(membership, line);) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const fs::path mount = root / "sys/fs/cgroup" / controllers;
    for (fs::path group = fs::path(line.substr(second + 1)).relative_path();;
         group = group.parent_path()) {
      ReadMemoryLimit(mount / group, controllers.empty(), limits);
      ReadCpuLimit(mount / group, controllers.empty(), limits);
      if (group.empty()) break;
    }
  }
  return limits;
}

size_t AvailableMemory() {
  // Systems without /proc keep nearly all memory in caches, so take a share of the whole there.
  const size_t physical = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  const auto available_kib = ReadField("/proc/meminfo", "MemAvailable:");
  const size_t bytes =
      available_kib ? static_cast<size_t>(*available_kib) * 1024 : physical / 4 * 3;
  return std::min(bytes, ReadCgroupLimits().free_memory.value_or(bytes));
}

size_t PeakResidentMemory() {
  // On Linux getrusage() also counts the program that this process was before exec().
  if (const auto kib = ReadField("/proc/self/status", "VmHWM:"))
    return static_cast<size_t>(*kib) * 1024;
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return usage.ru_maxrss;
#else
  return usage.ru_maxrss * 1024;
#endif
}

int DefaultThreadCount() {
  int threads = FastPhysicalCores();
  if (threads == 0) threads = static_cast<int>(std::thread::hardware_concurrency());
  if (const auto cpus = ReadCgroupLimits().cpus) {
    threads = std::min(threads, static_cast<int>(std::floor(*cpus)));
  }
  return std::max(threads, 1);
}

}  // namespace culet
