// What the programs of one back end share on its device.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "backend/backend.h"
#include "backend/device/device_pages.h"
#include "backend/device/plugin.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace culet::device {

struct Session {
  Session(std::shared_ptr<Device> opened, BackendOptions chosen, std::vector<KvShape> slots)
      : device(std::move(opened)),
        options(std::move(chosen)),
        pages(*device, std::move(slots), exact() ? Format::kF32 : Format::kF16) {}

  bool exact() const { return options.precision == Precision::kExact; }

  const std::shared_ptr<Device> device;
  const BackendOptions options;
  DevicePages pages;
  bool overlap = true;             // The host prepares a step while the device runs the one before.
  std::optional<ThreadPool> pool;  // Once loaded.
  // Of the device's budget, beyond the text tower's weights, planned scratch and pages.
  size_t spare_bytes = 0;
  AttentionCounters counters;
  std::map<std::string, ProfileEntry> profile;  // By program.
};

// A share of a session's spare memory.
class Claim {
 public:
  explicit Claim(Session& session) : session_(session) {}
  ~Claim() { session_.spare_bytes += bytes_; }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  size_t bytes() const { return bytes_; }

  // Throws, and stays as it is, if there is not that much.
  void Resize(size_t bytes, std::string_view purpose) {
    const size_t available = session_.spare_bytes + bytes_;
    if (bytes > available) {
      Fail("{} needs {} more on {}, which has {} to spare; lower --context or --gpu-layers",
           purpose, HumanBytes(bytes), session_.device->info().name, HumanBytes(available));
    }
    session_.spare_bytes = available - bytes;
    bytes_ = bytes;
  }

 private:
  Session& session_;
  size_t bytes_ = 0;
};

}  // namespace culet::device
