// A plug-in that passes ggml's CPU device off as a GPU, so that `--device auto` takes it.
// PRETEND_GPU_PLUGIN is the path of the real plug-in, and PRETEND_GPU_FAULT says what goes wrong.
// If PRETEND_GPU_SOUND_UNTIL is set, nothing does until a file of that name exists.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

#include "backend/ggml/faulty_device.h"

namespace culet {
namespace {

bool HasFault(std::string_view name) {
  const char* trigger = std::getenv("PRETEND_GPU_SOUND_UNTIL");
  if (trigger != nullptr && access(trigger, F_OK) != 0) return false;
  const char* fault = std::getenv("PRETEND_GPU_FAULT");
  return fault != nullptr && fault == name;
}

class PretendPlugin final : public device::Plugin {
 public:
  PretendPlugin(uint64_t signature, void (*warn)(const char*), Speller speller)
      : library_(dlopen(std::getenv("PRETEND_GPU_PLUGIN"), RTLD_NOW | RTLD_LOCAL)),
        real_(*Find<device::PluginEntry>(device::kPluginEntryName)(signature, warn, speller)) {}

  std::vector<DeviceInfo> Devices() const override {
    constexpr size_t kBytes = size_t{1} << 30;
    return {{"cuda:0", "Pretend GPU", "ggml", HasFault("busy") ? 0 : kBytes, kBytes}};
  }

  std::shared_ptr<device::Device> Open(const std::string& /*name*/, int threads) const override {
    auto device = std::make_shared<FaultyDevice>(real_.Open("ggml-cpu", threads), Devices()[0]);
    device->misreads_positions = HasFault("wrong");
    device->is_full = HasFault("full");
    device->fails_steps = HasFault("no-steps");
    device->on_record = [this](const Program& program) {
      if (HasFault("no-drafter") && program.name == "drafter") Fail("cuda:0 lacks an operation");
      if (HasFault("abort")) {
        Find<void(const char*, int, const char*, ...)>("ggml_abort")("ggml-cuda.cu", 1,
                                                                     "CUDA error");
      }
    };
    return device;
  }

 private:
  template <typename Function>
  Function* Find(const char* name) const {
    void* found = library_ != nullptr ? dlsym(library_, name) : nullptr;
    if (found == nullptr) Fail("{}", dlerror());
    return reinterpret_cast<Function*>(found);
  }

  void* library_;
  const device::Plugin& real_;
};

}  // namespace
}  // namespace culet

extern "C" __attribute__((visibility("default"))) const culet::device::Plugin* culet_plugin(
    uint64_t signature, void (*warn)(const char*), culet::Speller speller) {
  static const auto* const plugin = new culet::PretendPlugin(signature, warn, speller);
  return plugin;
}
