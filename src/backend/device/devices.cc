#include "backend/device/devices.h"

#include <dlfcn.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <set>
#include <tuple>

#include "backend/cuda/driver.h"
#include "backend/cuda/kernel_code.h"
#include "backend/cuda/open_card.h"
#include "backend/device/session.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/executable.h"
#include "base/log.h"

namespace culet::device {
namespace {

constexpr std::string_view kKinds[] = {"cuda", "metal", "vulkan", "ggml-cpu"};

#ifdef __linux__
constexpr bool kCanHaveCuda = true;
#else
constexpr bool kCanHaveCuda = false;
#endif

struct LoadedPlugin {
  const Plugin* plugin = nullptr;
  std::string problem;
};

// Beside the program in a build folder, and in its own folder of libraries once installed.
std::filesystem::path PluginPath() {
  if (const std::string_view path = Environment("CULET_GGML_PLUGIN"); !path.empty()) return path;
  const std::filesystem::path folder = ExecutableFolder();
  for (const std::filesystem::path& place : {folder, folder / CULET_INSTALLED_PLUGINS}) {
    std::error_code ignored;
    if (std::filesystem::exists(place / CULET_PLUGIN_FILE, ignored)) {
      return place / CULET_PLUGIN_FILE;
    }
  }
  return {};
}

// It is never unloaded: drivers leave threads and exit handlers behind.
LoadedPlugin LoadPlugin() {
  const std::filesystem::path path = PluginPath();
  if (path.empty()) {
    return {.problem =
                "this build has no GPU plug-in for Metal and Vulkan, for want of ggml; docs/gpu.md "
                "says how to install it"};
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, kPluginEntryName) : nullptr;
  if (entry == nullptr) {
    return {.problem = fmt::format("the GPU plug-in cannot be loaded: {}", dlerror())};
  }
  const auto warn = [](const char* message) { Warn("ggml: {}", message); };
  try {
    if (const Plugin* plugin =
            reinterpret_cast<PluginEntry*>(entry)(kPluginSignature, warn, Spell)) {
      return {.plugin = plugin};
    }
  } catch (const std::exception& error) {
    return {.problem = fmt::format("ggml cannot start: {}", error.what())};
  }
  return {.problem =
              fmt::format("{} is from another version of Culet; build both again", path.string())};
}

const LoadedPlugin& ThePlugin() {
  static const LoadedPlugin loaded = LoadPlugin();
  return loaded;
}

bool IsWellFormed(std::string_view name) {
  const size_t colon = std::min(name.find(':'), name.size());
  if (std::ranges::count(kKinds, name.substr(0, colon)) == 0) return false;
  return colon == name.size() ||
         (colon + 1 < name.size() && name.find_first_not_of("0123456789", colon + 1) == name.npos);
}

bool IsNamed(const DeviceInfo& info, std::string_view name) {
  return info.name == name || info.name == fmt::format("{}:0", name);
}

// ggml numbers NVIDIA's cards as the driver does, and gets those that Culet's kernels leave.
DeviceList WithGgmlDevices(const cuda::CardList& cards) {
  DeviceList list = {.devices = cards.devices};
  const LoadedPlugin& loaded = ThePlugin();
  if (loaded.plugin != nullptr) {
    for (const DeviceInfo& info : loaded.plugin->Devices()) {
      const bool is_own = std::ranges::count(cards.devices, info.name, &DeviceInfo::name) > 0;
      if (IsWellFormed(info.name) && !is_own) list.devices.push_back(info);
    }
  }
  const auto add_problem = [&list](const std::string& problem, bool is_fault) {
    list.problem += (list.problem.empty() ? "" : "; and ") + problem;
    list.is_fault |= is_fault;
  };
  const bool ggml_has_cards =
      std::any_of(list.devices.begin() + std::ssize(cards.devices), list.devices.end(),
                  [](const DeviceInfo& info) { return info.name.starts_with("cuda"); });
  if (!cards.is_absent && !cards.problem.empty() && !ggml_has_cards) {
    add_problem(cards.problem, /*is_fault=*/true);
  } else if (!cuda::HasKernels() && kCanHaveCuda) {
    add_problem(cuda::kHowToGetKernels, /*is_fault=*/false);
  }
  if (loaded.plugin == nullptr && cards.devices.empty()) {
    add_problem(loaded.problem, /*is_fault=*/!PluginPath().empty());
  }
  return list;
}

}  // namespace

DeviceList ListDevices() { return WithGgmlDevices(cuda::ListCards()); }

bool MayHaveGpu() {
  if (!kCanHaveCuda || !Environment("CULET_GGML_PLUGIN").empty() ||
      !Environment("CULET_CUDA_DRIVER").empty()) {
    return true;
  }
  return std::ranges::any_of(std::array{"/dev/nvidiactl", "/dev/dri", "/dev/dxg"},
                             [](const char* path) {
                               std::error_code ignored;
                               return std::filesystem::exists(path, ignored);
                             });
}

std::optional<DeviceInfo> BestGpu(const std::vector<DeviceInfo>& devices) {
  const auto rank = [](const DeviceInfo& info) {
    return std::tuple(info.has_own_kernels, !info.name.starts_with("vulkan"), info.free_bytes);
  };
  std::optional<DeviceInfo> best;
  for (const DeviceInfo& info : devices) {
    // Metal calls every device a GPU proper, even the one inside an Intel processor.
    const bool is_weak = info.name.starts_with("metal") ? info.description.starts_with("Intel")
                                                        : info.shares_host_memory;
    if (info.is_software || is_weak) continue;
    if (!best || rank(info) > rank(*best)) best = info;
  }
  return best;
}

DeviceInfo FindDevice(std::string_view name) {
  if (!IsWellFormed(name)) {
    FailWrongCall(
        "there is no device '{}'; {} takes auto, cpu, cuda, metal or vulkan, and a GPU's number "
        "after a colon",
        name, Spell("device"));
  }
  if (name.starts_with("cuda")) {
    const cuda::CardList named = cuda::ListCards(name == "cuda" ? "cuda:0" : name);
    if (!named.devices.empty()) return named.devices.front();  // ggml is then never loaded.
  }
  const cuda::CardList cards = cuda::ListCards();
  const DeviceList list = WithGgmlDevices(cards);
  std::string names = "cpu";
  for (const DeviceInfo& info : list.devices) {
    if (IsNamed(info, name)) return info;
    names += ", " + info.name;
  }
  const bool is_cuda = name.starts_with("cuda");
  std::string problem = is_cuda ? cards.problem : "";
  // A damaged plug-in may be why an older card is missing.
  if (!ThePlugin().problem.empty() && (!is_cuda || !PluginPath().empty())) {
    problem += (problem.empty() ? "" : "; and ") + ThePlugin().problem;
  }
  Fail("there is no device '{}'{}{}; this machine has: {}", name, problem.empty() ? "" : ": ",
       problem, names);
}

Gpu OpenGpu(const DeviceInfo& info, int threads) {
  return info.has_own_kernels ? cuda::OpenCard(info) : ThroughGgml(OpenDevice(info, threads));
}

std::shared_ptr<Device> OpenDevice(const DeviceInfo& info, int threads) {
  const LoadedPlugin& loaded = ThePlugin();
  if (loaded.plugin == nullptr) Fail("{}", loaded.problem);
  return loaded.plugin->Open(info.name, threads);
}

// ggml does not tell a driver's version. On macOS it is the system's, and elsewhere its library is
// among those that the process has mapped.
std::string SoftwareIdentity() {
  utsname system = {};
  uname(&system);
  std::set<std::string> libraries;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    const size_t slash = line.find('/');
    if (slash == std::string::npos) continue;
    const std::filesystem::path path = line.substr(slash);
    const std::string file = path.filename().string();
    struct stat status = {};
    for (const char* start : {"libcuda.", "libGLX_nvidia.", "libvulkan_", "amdvlk"}) {
      if (file.starts_with(start) && stat(path.c_str(), &status) == 0) {
        libraries.insert(fmt::format("{} ({} bytes)", file, status.st_size));
      }
    }
  }
  std::string identity = fmt::format("Culet {}, {} {} {}", CULET_VERSION, system.sysname,
                                     system.release, system.machine);
  for (const std::string& library : libraries) identity += ", " + library;
  return identity;
}

}  // namespace culet::device
