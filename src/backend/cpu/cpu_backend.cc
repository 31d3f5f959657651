#include "backend/cpu/cpu_backend.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/isa.h"
#include "backend/cpu/program_runner.h"
#include "base/error.h"

namespace culet::cpu {
namespace {

// Raise it with any change to a page's layout, or to the bits of a kernel's results.
constexpr int kArithmeticVersion = 2;

Workshop MakeWorkshop(const Program& program, const BackendOptions& options) {
  const KernelTable& kernels = KernelsFor(options.isa);
  const AttentionKernels& attention = AttentionRunner::KernelsOf(kernels, options.precision);
  return {options, kernels, attention, KvPages(program.kv, attention, options.eight_bit_kv),
          Profile(options.replay_cores)};
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(Program program, const BackendOptions& options)
      : workshop_(MakeWorkshop(program, options)),
        kv_(program.kv),
        size_{options.max_rows, options.max_wanted, options.max_sequences},
        main_(workshop_, std::move(program), options.packed_copy) {}

  std::string Name() const override { return workshop_.kernels.name; }

  Requirements Measure() const override {
    return {main_.WeightBytes(), main_.ScratchBytes(size_), workshop_.pages.page_bytes()};
  }

  void Load(PerKind<int> /*page_capacity*/) override {
    ThreadPool& pool = workshop_.pool.emplace(workshop_.options.threads);
    main_.Load();
    if (workshop_.options.replay_cores > 0) pool.TimeTasks(&workshop_.profile.task_times());
    main_.Reserve(size_);
  }

  std::unique_ptr<Companion> MakeCompanion(Program program, std::string source_identity) override {
    if (!program.kv.empty() && program.kv != kv_) {
      Fail("the program '{}' was written for another model's KV cache", program.name);
    }
    PackedCopy copy = workshop_.options.packed_copy;
    copy.source_identity = std::move(source_identity);
    return std::make_unique<ProgramRunner>(workshop_, std::move(program), std::move(copy));
  }

  std::unique_ptr<Companion> MakeTwin() override { return main_.MakeTwin(); }

  void Start(const Step& step) override { main_.Start(step); }
  bool Continue(Deadline deadline) override { return main_.Continue(deadline); }

  void ProvidePage(KvKind kind, PageId page) override { workshop_.pages.Provide(kind, page); }
  void DiscardPage(KvKind kind, PageId page) override { workshop_.pages.Discard(kind, page); }

  void CopyPage(KvKind kind, PageId from, PageId to) override {
    if (from != to) WritePage(kind, to, workshop_.pages.Bytes(kind, from));
  }

  void ReadPage(KvKind kind, PageId page, std::span<std::byte> bytes) override {
    std::ranges::copy(PageOfSize(kind, page, bytes.size()), bytes.begin());
  }

  void WritePage(KvKind kind, PageId page, std::span<const std::byte> bytes) override {
    std::ranges::copy(bytes, PageOfSize(kind, page, bytes.size()).begin());
  }

  std::string PageFormat() const override {
    const BackendOptions& options = workshop_.options;
    return fmt::format("cpu {} {}{} {}{}", kArithmeticVersion, Name(),
                       workshop_.kernels.multiply_bf16 != nullptr ? "+bf16" : "",
                       options.precision == Precision::kExact ? "exact" : "fast",
                       options.eight_bit_kv ? " 8-bit" : "");
  }

  AttentionCounters attention_counters() const override { return main_.attention_counters(); }
  std::vector<ProfileEntry> TakeProfile() override { return workshop_.profile.Take(); }

 private:
  std::span<float> OutputRow(int row, int output) override { return main_.Output(row, output); }

  std::span<std::byte> PageOfSize(KvKind kind, PageId page, size_t size) const {
    const std::span<std::byte> bytes = workshop_.pages.Bytes(kind, page);
    if (size != bytes.size()) Fail("a KV page has {} bytes, not {}", bytes.size(), size);
    return bytes;
  }

  Workshop workshop_;
  const std::vector<KvShape> kv_;
  const StepSize size_;
  ProgramRunner main_;
};

}  // namespace
}  // namespace culet::cpu

std::unique_ptr<culet::Backend> culet::MakeCpuBackend(Program program,
                                                      const BackendOptions& options) {
  return std::make_unique<cpu::CpuBackend>(std::move(program), options);
}
