// NVIDIA's driver, which is loaded when a GPU may be used, and the GPUs that it has.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backend/cuda/driver_api.h"
#include "backend/device_info.h"
#include "base/error.h"

namespace culet::cuda {

// libcuda, or the library that CULET_CUDA_DRIVER names. Throws if it cannot be loaded.
const api::Functions& Driver();

class DriverError : public Error {
 public:
  DriverError(api::Result result, const std::string& message)
      : Error(ErrorKind::kFailure, message), result_(result) {}

  api::Result result() const { return result_; }

 private:
  api::Result result_;
};

// Throws unless `result` is success, naming the device, the call, the driver's reason and a remedy.
void Check(api::Result result, const char* call, const std::string& device);

#define CULET_CUDA_CALL(device, function, ...) \
  ::culet::cuda::Check(::culet::cuda::Driver().function(__VA_ARGS__), #function, device)

struct CardList {
  std::vector<DeviceInfo> devices;  // Those that Culet's kernels run on.
  std::string problem;              // Why there are none, or why a card is left out.
  bool is_absent = false;           // The machine has no NVIDIA driver, or no card.
};

// Never throws. Asking a card for its free memory is slow and takes some, so `only` may name one.
CardList ListCards(std::string_view only = {});

}  // namespace culet::cuda
