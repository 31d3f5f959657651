// What a kind of GPU provides: Culet's own CUDA kernels, or ggml's graphs. Cutting a model between
// it and the host, and sharing out its memory, is written once over this.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "backend/backend.h"
#include "backend/device_info.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace culet::device {

struct StepNeeds {
  size_t scratch_bytes = 0;  // On the device.
  size_t host_bytes = 0;     // For its inputs and outputs.
};

struct ProgramUse {
  bool is_text_tower = false;
  bool is_whole = false;     // It is one part, and the host runs nothing of it.
  bool host_tables = false;  // Embedding tables that no product needs stay on the host.
};

// The parts of one program that are on a GPU. They never run at once, and so share their scratch.
// Making them reads no weights and takes no memory there.
class GpuParts {
 public:
  virtual ~GpuParts() = default;

  virtual const Program& program(int part) const = 0;
  virtual Runner& runner(int part) = 0;
  // For a whole program: shares the weights.
  virtual std::unique_ptr<GpuParts> MakeTwin() const = 0;

  virtual size_t WeightBytes() const = 0;
  virtual StepNeeds Measure(StepSize size) const = 0;
  // As in DeviceFootprint::attention.
  virtual PerKind<std::string> Routes() const = 0;

  // Stops as Companion::ContinueLoading() does.
  virtual bool Load(Deadline deadline) = 0;
  // This much scratch is in the session's plan. Any more comes out of its spare memory.
  virtual void SetPlannedBytes(size_t bytes) = 0;
  // Replaces the scratch with that for steps of up to `size`.
  virtual void Reserve(StepSize size) = 0;
};

// The KV cache on a GPU. Load() takes all its memory at once.
class GpuPages {
 public:
  virtual ~GpuPages() = default;

  virtual const PerKind<size_t>& page_bytes() const = 0;
  // The most that the device can address.
  virtual PerKind<int> MostPages() const = 0;
  virtual size_t Bytes(PerKind<int> capacity) const = 0;

  // Pages are not cleared, since only positions that were written ever count.
  virtual void Load(PerKind<int> capacity) = 0;
  virtual void Copy(KvKind kind, PageId from, PageId to) = 0;
  // `bytes` has page_bytes()[kind].
  virtual void Read(KvKind kind, PageId page, std::span<std::byte> bytes) = 0;
  virtual void Write(KvKind kind, PageId page, std::span<const std::byte> bytes) = 0;
};

// What the programs of one back end share on its GPU.
class GpuSession {
 public:
  GpuSession(DeviceInfo device, BackendOptions chosen)
      : info(std::move(device)), options(std::move(chosen)) {}
  virtual ~GpuSession() = default;

  virtual GpuPages& Pages() = 0;
  // The text tower's come first. The result must not outlive the session.
  virtual std::unique_ptr<GpuParts> MakeParts(std::vector<Program> parts, ProgramUse use) = 0;
  // As Backend's.
  virtual void CheckDevice() {}

  bool exact() const { return options.precision == Precision::kExact; }

  // Counts one call of `work.operation`, which is a kernel, or empty for a whole step.
  void Profile(const std::string& program, const ProfileEntry& work) {
    ProfileEntry& entry = profile[{program, work.operation}];
    entry.operation = fmt::format("{}{}{} on {}", program.empty() ? "text" : program,
                                  work.operation.empty() ? "" : ": ", work.operation, info.name);
    ++entry.calls;
    entry.seconds += work.seconds;
    entry.multiply_adds += work.multiply_adds;
    entry.weight_bytes += work.weight_bytes;
  }

  const DeviceInfo info;
  const BackendOptions options;
  bool overlap = true;             // Work is prepared or begun while earlier work still runs.
  std::optional<ThreadPool> pool;  // Once loaded.
  // Of the device's budget, beyond the text tower's weights, planned scratch and pages.
  size_t spare_bytes = 0;
  AttentionCounters counters;
  std::map<std::pair<std::string, std::string>, ProfileEntry> profile;  // By program and kernel.
};

// A GPU that has been opened.
struct Gpu {
  DeviceInfo info;
  // `slots` are the text tower's, with no heads in those that are on the host.
  std::function<std::unique_ptr<GpuSession>(BackendOptions, std::vector<KvShape> slots)> start;
};

// A share of a session's spare memory.
class Claim {
 public:
  explicit Claim(GpuSession& session) : session_(session) {}
  ~Claim() { session_.spare_bytes += bytes_; }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  size_t bytes() const { return bytes_; }

  // Throws, and stays as it is, if there is not that much.
  void Resize(size_t bytes, std::string_view purpose) {
    const size_t available = session_.spare_bytes + bytes_;
    if (bytes > available) {
      Fail("{} needs {} more on {}, which has {} to spare; lower {} or {}", purpose,
           HumanBytes(bytes), session_.info.name, HumanBytes(available), Spell("context"),
           Spell("gpu_layers"));
    }
    session_.spare_bytes = available - bytes;
    bytes_ = bytes;
  }

 private:
  GpuSession& session_;
  size_t bytes_ = 0;
};

}  // namespace culet::device
