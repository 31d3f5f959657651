#include "backend/cuda/emulated.h"

#include "backend/cuda/context.h"
#include "backend/operations/harness.h"
#include "base/executable.h"

namespace culet {
namespace {

// Making a context on a real GPU takes a good part of a second, and these tests would make
// hundreds.
class KeptContext : public testing::Environment {
  void SetUp() override {
    if (culet::Environment("CULET_TEST_DEVICE").empty()) return;
    const std::string& name = TestGpu().info.name;
    context_.emplace(cuda::Card(std::stoi(name.substr(name.find(':') + 1))));
    const cuda::Context::Current current(*context_);
  }
  void TearDown() override { context_.reset(); }

  std::optional<cuda::Context> context_;
};

const auto* const kKeptContext = testing::AddGlobalTestEnvironment(new KeptContext);

}  // namespace

std::string StandInDevice() {
  setenv("CULET_CUDA_DRIVER", (ExecutableFolder() / "libculet-cuda-emulator.so").c_str(),
         /*overwrite=*/1);
  return "cuda";
}

std::vector<std::string> TestedBackends() { return {"cuda"}; }

std::unique_ptr<Backend> MakeTestedBackend(const std::string& /*name*/, Program program,
                                           const BackendOptions& options) {
  return device::MakeDeviceBackend(TestGpu(), std::move(program), {}, options);
}

}  // namespace culet
