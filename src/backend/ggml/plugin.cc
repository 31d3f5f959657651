// The plug-in's one entry, and ggml's devices.
#include "backend/device/plugin.h"

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <string_view>
#include <utility>

#include "backend/ggml/attention.h"
#include "backend/ggml/tensors.h"
#include "backend/ggml/workspace.h"
#include "base/error.h"

namespace culet::ggml {
namespace {

bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

DeviceInfo Inspect(ggml_backend_dev_t device, std::string_view kind, size_t number) {
  const auto type = ggml_backend_dev_type(device);
  DeviceInfo info = {.name = kind == "cpu" ? "ggml-cpu" : fmt::format("{}:{}", kind, number),
                     .description = ggml_backend_dev_description(device),
                     .library = fmt::format("ggml {}", ggml_version())};
  ggml_backend_dev_memory(device, &info.free_bytes, &info.total_bytes);
  info.is_software =
      type == GGML_BACKEND_DEVICE_TYPE_CPU || Contains(info.description, "llvmpipe") ||
      Contains(info.description, "SwiftShader") || Contains(info.description, "Basic Render");
  info.shares_host_memory = info.is_software || type == GGML_BACKEND_DEVICE_TYPE_IGPU ||
                            info.description.starts_with("Apple");
  return info;
}

std::vector<std::pair<DeviceInfo, ggml_backend_dev_t>> AllDevices() {
  std::vector<std::pair<DeviceInfo, ggml_backend_dev_t>> devices;
  for (size_t i = 0; i < ggml_backend_reg_count(); ++i) {
    ggml_backend_reg_t registry = ggml_backend_reg_get(i);
    std::string kind = ggml_backend_reg_name(registry);
    for (char& letter : kind) letter = static_cast<char>(std::tolower(letter));
    if (kind == "mtl") kind = "metal";
    for (size_t number = 0; number < ggml_backend_reg_dev_count(registry); ++number) {
      ggml_backend_dev_t device = ggml_backend_reg_dev_get(registry, number);
      if (ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_ACCEL) continue;
      devices.emplace_back(Inspect(device, kind, number), device);
    }
  }
  return devices;
}

class GgmlDevice final : public device::Device {
 public:
  GgmlDevice(DeviceInfo info, ggml_backend_dev_t device, int threads)
      : info_(std::move(info)), device_(device), backend_(ggml_backend_dev_init(device, nullptr)) {
    if (backend_ == nullptr) Fail("ggml could not open {} ({})", info_.name, info_.description);
    if (void* set_threads = ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device),
                                                              "ggml_backend_set_n_threads")) {
      reinterpret_cast<ggml_backend_set_n_threads_t>(set_threads)(backend_.get(), threads);
    }
    if (info_.is_software) idle_.reset(ggml_backend_event_new(device));
    // Vulkan limits an operand's size, to as little as 128 MiB, and tells only when asked this way.
    while (largest_ > 1 << 20 && !Takes(largest_)) largest_ /= 2;
  }

  const DeviceInfo& info() const override { return info_; }
  size_t LargestArray() const override { return largest_; }

  bool Multiplies(Format format) const override {
    const ggml_context_ptr context = NewContext(3);
    ggml_context* ctx = context.get();
    return ggml_backend_supports_op(
        backend_.get(), ggml_mul_mat(ctx, ggml_new_tensor_2d(ctx, TypeOf(format), 256, 256),
                                     ggml_new_tensor_2d(ctx, GGML_TYPE_F32, 256, 64)));
  }

  bool Attends(device::AttentionRoute route, const KvShape& kv, int query_heads) const override {
    return CanAttend(backend_.get(), route, kv, query_heads);
  }

  std::unique_ptr<device::Arrays> Describe(const std::vector<device::ArrayShape>& shapes) override {
    return std::make_unique<ResidentArrays>(backend_.get(), shapes);
  }

  std::unique_ptr<device::Workspace> NewWorkspace() override {
    return MakeWorkspace(backend_.get());
  }

  std::shared_ptr<std::byte> Pin(size_t bytes) override {
    ggml_backend_buffer_type_t type = ggml_backend_dev_host_buffer_type(device_);
    const std::shared_ptr<ggml_backend_buffer> buffer(
        ggml_backend_buft_alloc_buffer(type != nullptr ? type : ggml_backend_cpu_buffer_type(),
                                       bytes),
        ggml_backend_buffer_free);
    if (buffer == nullptr) Fail("there are not {} MiB of memory for a step's data", bytes >> 20);
    return {buffer, static_cast<std::byte*>(ggml_backend_buffer_get_base(buffer.get()))};
  }

  void Wait() override {
    // Vulkan's own wait spins, and would take a core from a device that is the CPU. Events sleep.
    if (idle_ != nullptr) {
      ggml_backend_event_record(idle_.get(), backend_.get());
      ggml_backend_event_synchronize(idle_.get());
    }
    ggml_backend_synchronize(backend_.get());
  }

 private:
  bool Takes(size_t bytes) const {
    const ggml_context_ptr context = NewContext(2);
    ggml_tensor* x = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, 256,
                                        static_cast<int64_t>(bytes / sizeof(float) / 256));
    return ggml_backend_supports_op(backend_.get(), ggml_scale(context.get(), x, 2));
  }

  DeviceInfo info_;
  ggml_backend_dev_t device_;
  ggml_backend_ptr backend_;
  ggml_backend_event_ptr idle_;
  size_t largest_ = size_t{1} << 34;
};

class GgmlPlugin final : public device::Plugin {
 public:
  explicit GgmlPlugin(void (*warn)(const char*)) : warn_(warn) {
    ggml_log_set(Log, this);
    ggml_set_abort_callback(ExplainAbort);
    // Some builds keep their back ends as modules. ggml's own search for them would also load
    // whatever has such a name in the working directory.
    if (ggml_backend_reg_count() == 0) ggml_backend_load_all_from_path(CULET_GGML_BACKEND_DIR);
  }

  std::vector<DeviceInfo> Devices() const override {
    std::vector<DeviceInfo> infos;
    for (auto& [info, device] : AllDevices()) infos.push_back(std::move(info));
    return infos;
  }

  std::shared_ptr<device::Device> Open(const std::string& name, int threads) const override {
    for (auto& [info, device] : AllDevices()) {
      if (info.name == name) return std::make_shared<GgmlDevice>(std::move(info), device, threads);
    }
    Fail("ggml has no device {}", name);
  }

 private:
  // ggml aborts when this returns. A log's sink might keep the message until too late.
  static void ExplainAbort(const char* message) {
    fmt::print(stderr,
               "\nculet: ggml {}, which drives the GPU, cannot go on and ends the process: {}\n"
               "If the GPU is short of memory, lower {}. Otherwise use {}, "
               "and put this and the output of `culet info` in a bug report.\n",
               ggml_version(), message, Spell("gpu_memory"), Spell("device", "cpu"));
  }

  static void Log(ggml_log_level level, const char* text, void* plugin) {
    if (level != GGML_LOG_LEVEL_ERROR) return;
    std::string line = text;
    while (line.ends_with('\n')) line.pop_back();
    static_cast<GgmlPlugin*>(plugin)->warn_(line.c_str());
  }

  void (*warn_)(const char*);
};

}  // namespace
}  // namespace culet::ggml

extern "C" __attribute__((visibility("default"))) const culet::device::Plugin* culet_plugin(
    uint64_t signature, void (*warn)(const char*), culet::Speller speller) {
  if (signature != culet::device::kPluginSignature) return nullptr;
  culet::SetSpeller(speller);
  static const auto* const plugin = new culet::ggml::GgmlPlugin(warn);
  return plugin;
}
