#include "backend/device/device_backend.h"

#include <algorithm>
#include <map>
#include <utility>

#include "backend/cpu/cpu_backend.h"
#include "backend/device/device_parts.h"
#include "base/log.h"

namespace culet::device {
namespace {

constexpr int kPageFormatVersion = 1;

// Passes a runner's calls on to the one that drives its steps, and to the one that has the results.
template <typename Base>
class Forwarding : public Base {
 public:
  void Start(const Step& step) override { driver_->Start(step); }
  bool Continue(Deadline deadline) override { return driver_->Continue(deadline); }
  void Wait() override { results_->Wait(); }
  const LogitAnswer* Foreseen(int row) override { return results_->Foreseen(row); }
  const LogitAnswer& Ask(int row, const LogitQuestion& question) override {
    return results_->Ask(row, question);
  }
  bool ChainsGuesses() const override { return driver_->ChainsGuesses(); }
  void Guess(const Step& step, int passes, std::span<TokenId> guesses) override {
    driver_->Guess(step, passes, guesses);
  }

 protected:
  // `host` runs the host's part, and may be null if there is none.
  void ForwardTo(const DeviceParts& parts, Runner* host) {
    driver_ = parts.whole() != nullptr ? parts.whole() : host;
    results_ = parts.results() != nullptr ? parts.results() : host;
  }

 private:
  std::span<float> OutputRow(int row, int output) override { return results_->Output(row, output); }

  Runner* driver_ = nullptr;
  Runner* results_ = nullptr;
};

// Admission asks for a companion's scratch, and so learns in time if the device could never run it.
void RequireSpare(size_t bytes, size_t spare_bytes, int rows, const std::string& program,
                  const std::string& device) {
  if (bytes <= spare_bytes) return;
  Fail("{} rows through the {} need {} on {}, which has {} to spare; lower {}, {} or {}", rows,
       program, HumanBytes(bytes), device, HumanBytes(spare_bytes), Spell("image_tokens"),
       Spell("context"), Spell("gpu_layers"));
}

size_t Less(size_t bytes, size_t taken) { return bytes - std::min(bytes, taken); }

// The twin of a split model. It calls the same parts, each of which is done before anything else
// runs. Their scratch grows beyond `usual` while it needs that.
class SplitTwin final : public Forwarding<Companion> {
 public:
  SplitTwin(const DeviceParts& parts, std::unique_ptr<Companion> host, StepSize usual,
            size_t spare_bytes, std::string device_name)
      : parts_(parts.gpu()),
        host_(std::move(host)),
        usual_(usual),
        spare_bytes_(spare_bytes),
        device_name_(std::move(device_name)) {
    ForwardTo(parts, host_.get());
  }

  size_t WeightBytes() const override { return 0; }
  bool ContinueLoading(Deadline /*deadline*/) override { return true; }

  size_t ScratchBytes(StepSize size) const override {
    RequireSpare(
        Less(parts_.Measure(Covering(size)).scratch_bytes, parts_.Measure(usual_).scratch_bytes),
        spare_bytes_, size.rows, "model", device_name_);
    return host_->ScratchBytes(size);
  }

  void Reserve(StepSize size) override {
    host_->Reserve(size);
    if (std::exchange(reserved_, Covering(size)) != Covering(size)) parts_.Reserve(reserved_);
  }

 private:
  StepSize Covering(StepSize size) const {
    return {std::max(size.rows, usual_.rows), std::max(size.wanted, usual_.wanted),
            usual_.sequences};
  }

  GpuParts& parts_;
  const std::unique_ptr<Companion> host_;
  const StepSize usual_;
  StepSize reserved_ = usual_;
  const size_t spare_bytes_;
  const std::string device_name_;
};

// A companion with parts on the device. The host's runs it, unless the device has the whole.
class DeviceCompanion final : public Forwarding<Companion> {
 public:
  DeviceCompanion(GpuSession& session, std::unique_ptr<DeviceParts> parts,
                  std::unique_ptr<Companion> host, bool owns_weights, size_t spare_bytes)
      : device_name_(session.info.name),
        spare_bytes_(spare_bytes),
        shares_memory_(session.info.shares_host_memory),
        owns_weights_(owns_weights),
        weights_(session),
        parts_(std::move(parts)),
        host_(std::move(host)) {
    ForwardTo(*parts_, host_.get());
  }

  size_t WeightBytes() const override {
    return (host_ != nullptr ? host_->WeightBytes() : 0) +
           (shares_memory_ && owns_weights_ ? parts_->gpu().WeightBytes() : 0);
  }

  bool IsOnGpu() const override { return true; }

  size_t ScratchBytes(StepSize size) const override {
    const StepNeeds needs = parts_->gpu().Measure(size);
    const size_t bytes = needs.scratch_bytes + (owns_weights_ ? parts_->gpu().WeightBytes() : 0);
    RequireSpare(bytes, spare_bytes_, size.rows, Name(), device_name_);
    return (host_ != nullptr ? host_->ScratchBytes(size) : 0) + needs.host_bytes +
           (shares_memory_ ? needs.scratch_bytes : 0);
  }

  bool ContinueLoading(Deadline deadline) override {
    if (!owns_weights_) return true;
    weights_.Resize(parts_->gpu().WeightBytes(), "the " + Name());
    return parts_->gpu().Load(deadline) && (host_ == nullptr || host_->ContinueLoading(deadline));
  }

  void Reserve(StepSize size) override {
    if (host_ != nullptr) host_->Reserve(size);
    parts_->gpu().Reserve(size);
  }

 private:
  std::string Name() const {
    const Program& program = parts_->gpu().program(0);
    if (program.name.empty()) return "model";
    return program.kv.empty() ? program.name + " encoder" : program.name;
  }

  const std::string device_name_;
  const size_t spare_bytes_;
  const bool shares_memory_;
  const bool owns_weights_;
  Claim weights_;
  const std::unique_ptr<DeviceParts> parts_;
  const std::unique_ptr<Companion> host_;
};

class SplitBackend final : public Forwarding<DeviceBackend> {
 public:
  SplitBackend(const Gpu& gpu, Program program, Placement placement, BackendOptions options)
      : placement_(placement),
        layers_(static_cast<int>(program.layer_ends.size())),
        slot_on_device_(PlaceSlots(program, placement)),
        session_(gpu.start(options, SlotsOn(/*device=*/true, program.kv, slot_on_device_))),
        size_{options.max_rows, options.max_wanted, options.max_sequences} {
    Partition partition = Cut(std::move(program), placement, slot_on_device_);
    parts_ = std::make_unique<DeviceParts>(
        *session_, partition,
        ProgramUse{.is_text_tower = true, .host_tables = placement.host_tables});
    needs_ = parts_->gpu().Measure(size_);
    parts_->gpu().SetPlannedBytes(needs_.scratch_bytes);
    // The host's share changes with the device's free memory, and each would be another copy.
    options.packed_copy.source_identity.clear();
    host_ = MakeCpuBackend(std::move(partition.host), options);
    host_page_bytes_ = host_->Measure().page_bytes;
    ForwardTo(*parts_, host_.get());
  }

  std::string Name() const override { return info().name; }

  Requirements Measure() const override {
    Requirements needs = host_->Measure();
    needs.scratch_bytes += needs_.host_bytes;
    if (info().shares_host_memory) {
      needs.weight_bytes += parts_->gpu().WeightBytes();
      needs.scratch_bytes += needs_.scratch_bytes;
    }
    for (const KvKind kind : kKvKinds) needs.page_bytes[kind] += DevicePageBytes()[kind];
    return needs;
  }

  DeviceFootprint Footprint() const override {
    return {
        .device = info(),
        .layers = layers_ - placement_.host_layers,
        .host_layers = placement_.host_layers,
        .host_expert_layers = std::max(placement_.host_expert_layers - placement_.host_layers, 0),
        .holds_tables = info().has_own_kernels && !placement_.host_tables,
        .weight_bytes = parts_->gpu().WeightBytes(),
        .scratch_bytes = needs_.scratch_bytes,
        .attention = parts_->gpu().Routes()};
  }

  PerKind<size_t> DevicePageBytes() const override { return session_->Pages().page_bytes(); }
  size_t KvBytes(PerKind<int> pages) const override { return session_->Pages().Bytes(pages); }
  PerKind<int> MostPages() const override { return session_->Pages().MostPages(); }
  void SetSpareBytes(size_t bytes) override {
    session_->spare_bytes = planned_spare_bytes_ = bytes;
  }
  void SetOverlap(bool overlap) override { session_->overlap = overlap; }

  void Load(PerKind<int> page_capacity) override {
    session_->pool.emplace(session_->options.threads);
    session_->Pages().Load(page_capacity);
    parts_->gpu().Load(kNoDeadline);
    parts_->gpu().Reserve(size_);
    host_->Load(page_capacity);
  }

  std::unique_ptr<Companion> MakeCompanion(Program program, std::string source_identity) override {
    if (HasOperationsForHostAlone(program)) {
      return host_->MakeCompanion(std::move(program), std::move(source_identity));
    }
    Partition partition = Cut(program, {}, slot_on_device_);
    auto parts = std::make_unique<DeviceParts>(*session_, partition, ProgramUse{});
    const GpuParts& gpu = parts->gpu();
    const size_t spare_bytes = SpareBeside(program.name);
    if (program.kv.empty() && !HasRoomForEncoder(gpu, spare_bytes)) {
      Notice("{} has no room for the {} encoder, which runs on the CPU", info().name, program.name);
      return host_->MakeCompanion(std::move(program), std::move(source_identity));
    }
    size_t& held = held_bytes_[program.name] = gpu.WeightBytes();
    if (!program.kv.empty()) {  // A drafter keeps its scratch too.
      const int chains = std::min({kMaxDraftChains, size_.rows, size_.wanted});
      held += gpu.Measure({chains, chains, chains}).scratch_bytes;
    }
    std::unique_ptr<Companion> host;
    if (parts->whole() == nullptr) host = host_->MakeCompanion(std::move(partition.host), {});
    return std::make_unique<DeviceCompanion>(*session_, std::move(parts), std::move(host),
                                             /*owns_weights=*/true, spare_bytes);
  }

  std::unique_ptr<Companion> MakeTwin() override {
    const size_t spare_bytes = SpareBeside({});
    if (parts_->whole() == nullptr) {
      return std::make_unique<SplitTwin>(*parts_, host_->MakeTwin(), size_, spare_bytes,
                                         info().name);
    }
    return std::make_unique<DeviceCompanion>(
        *session_, std::make_unique<DeviceParts>(parts_->gpu().MakeTwin()), nullptr,
        /*owns_weights=*/false, spare_bytes);
  }

  void ProvidePage(KvKind kind, PageId page) override {
    if (host_page_bytes_[kind] > 0) host_->ProvidePage(kind, page);
  }

  // A device's buffer cannot be given back in part.
  void DiscardPage(KvKind kind, PageId page) override {
    if (host_page_bytes_[kind] > 0) host_->DiscardPage(kind, page);
  }

  void CopyPage(KvKind kind, PageId from, PageId to) override {
    if (host_page_bytes_[kind] > 0) host_->CopyPage(kind, from, to);
    session_->Pages().Copy(kind, from, to);
  }

  void ReadPage(KvKind kind, PageId page, std::span<std::byte> bytes) override {
    if (host_page_bytes_[kind] > 0)
      host_->ReadPage(kind, page, bytes.first(host_page_bytes_[kind]));
    session_->Pages().Read(kind, page, bytes.subspan(host_page_bytes_[kind]));
  }

  void WritePage(KvKind kind, PageId page, std::span<const std::byte> bytes) override {
    if (host_page_bytes_[kind] > 0)
      host_->WritePage(kind, page, bytes.first(host_page_bytes_[kind]));
    session_->Pages().Write(kind, page, bytes.subspan(host_page_bytes_[kind]));
  }

  std::string PageFormat() const override {
    return fmt::format(
        "device pages {} in {} by {} on {}, after {} layers and the experts of {}{} in {}",
        kPageFormatVersion, session_->exact() ? "float32" : "float16", info().library,
        info().description, placement_.host_layers, placement_.host_expert_layers,
        placement_.host_tables ? " and the tables" : "", host_->PageFormat());
  }

  void CheckDevice() override { session_->CheckDevice(); }

  AttentionCounters attention_counters() const override {
    AttentionCounters counters = host_->attention_counters();
    counters.split_dispatches += session_->counters.split_dispatches;
    counters.split_fallbacks += session_->counters.split_fallbacks;
    if (session_->counters.split_fallbacks > 0) {
      counters.fallback_reason = session_->counters.fallback_reason;
    }
    return counters;
  }

  // Where the host runs the program, the device's time is in that of its calls.
  std::vector<ProfileEntry> TakeProfile() override {
    std::vector<ProfileEntry> entries = host_->TakeProfile();
    for (auto& [key, entry] : std::exchange(session_->profile, {})) {
      if (!key.first.empty() || parts_->whole() != nullptr) entries.push_back(std::move(entry));
    }
    return entries;
  }

 private:
  const DeviceInfo& info() const { return session_->info; }

  // What the other companions leave for the one that runs `program`.
  size_t SpareBeside(const std::string& program) const {
    size_t bytes = planned_spare_bytes_;
    for (const auto& [name, held] : held_bytes_)
      bytes = name == program ? bytes : Less(bytes, held);
    return bytes;
  }

  // For its weights and the largest usual picture; or for its weights twice, in which case a large
  // picture may be refused.
  bool HasRoomForEncoder(const GpuParts& encoder, size_t spare_bytes) const {
    if (2 * encoder.WeightBytes() <= spare_bytes) return true;
    if (!info().has_own_kernels) return false;  // ggml refuses to measure what it cannot address.
    StepSize largest = {kLargestUsualBlock, kLargestUsualBlock};
    for (const Operation& operation : encoder.program(0).operations) {
      if (const auto* pool = std::get_if<op::PoolRows>(&operation)) largest.rows *= pool->count;
    }
    return encoder.WeightBytes() + encoder.Measure(largest).scratch_bytes <= spare_bytes;
  }

  const Placement placement_;
  const int layers_;
  const std::vector<bool> slot_on_device_;
  const std::unique_ptr<GpuSession> session_;
  const StepSize size_;
  std::unique_ptr<DeviceParts> parts_;
  StepNeeds needs_;
  size_t planned_spare_bytes_ = 0;
  std::map<std::string, size_t> held_bytes_;  // Of that, for good, by companions' programs.
  std::unique_ptr<Backend> host_;             // With no operations, if the device has them all.
  PerKind<size_t> host_page_bytes_;
};

}  // namespace

std::unique_ptr<DeviceBackend> MakeDeviceBackend(const Gpu& gpu, Program program,
                                                 Placement placement,
                                                 const BackendOptions& options) {
  if (options.eight_bit_kv) {
    FailWrongCall("{} is for the CPU; a GPU keeps its KV cache in float16", Spell("kv_bits", "8"));
  }
  return std::make_unique<SplitBackend>(gpu, std::move(program), placement, options);
}

}  // namespace culet::device
