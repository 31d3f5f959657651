#include "backend/cpu/cpu_backend.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "backend/cpu/attention.h"
#include "backend/cpu/isa.h"
#include "backend/cpu/plan.h"
#include "backend/cpu/profile.h"
#include "backend/cpu/row_task.h"

namespace culet::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(Program program, const BackendOptions& options)
      : program_(std::move(program)),
        options_(options),
        kernels_(KernelsFor(options.isa)),
        attention_kernels_(AttentionRunner::KernelsOf(kernels_, options.precision)),
        weights_(kernels_.strip_rows),
        plan_(MakePlan(program_, options, weights_)),
        pages_(program_.kv, attention_kernels_, options.eight_bit_kv),
        products_(kernels_, options.precision),
        experts_(kernels_, options.precision, products_),
        attention_(kernels_, pages_, options),
        profile_(options.replay_cores),
        all_rows_(options.max_rows) {
    std::iota(all_rows_.begin(), all_rows_.end(), 0);
    thread_bytes_ = plan_.thread_bytes;
    for (const Phase& phase : plan_.phases) {
      std::visit([this](const auto& work) { Prepare(work); }, phase.work);
    }
    thread_bytes_ = RoundUp(thread_bytes_, 4096);
  }

  std::string Name() const override { return kernels_.name; }

  Requirements Measure() const override {
    return {weights_.bytes(), plan_.shared_bytes + phase_bytes_ + thread_bytes_ * options_.threads,
            pages_.page_bytes()};
  }

  void Load(PerKind<int> /*page_capacity*/) override {
    weights_.Load(pool_.emplace(options_.threads), options_.packed_copy);
    if (options_.replay_cores > 0) pool_->TimeTasks(&profile_.task_times());
    scratch_ = Region(Measure().scratch_bytes);
  }

  void Run(const Step& step) override {
    pages_.Provide(step);
    for (const Phase& phase : plan_.phases) {
      const std::span<const int> rows = phase.rows == RowSet::kAll
                                            ? std::span(all_rows_).first(step.rows.size())
                                            : std::span<const int>(step.wanted);
      if (rows.empty()) continue;
      const auto run = [&](const auto& work) { RunPhase(work, step, rows); };
      if (!options_.profile) {
        std::visit(run, phase.work);
        continue;
      }
      const auto start = std::chrono::steady_clock::now();
      std::visit(run, phase.work);
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      profile_.Record(program_, phase, static_cast<int>(rows.size()), experts_.experts_used(),
                      elapsed.count());
    }
  }

  std::span<float> Output(int index) override {
    return {RowAt(Floats(program_.output), index),
            static_cast<size_t>(program_.shape(program_.output).width)};
  }

  void DiscardPage(KvKind kind, PageId page) override { pages_.Discard(kind, page); }
  AttentionCounters attention_counters() const override { return attention_.counters(); }
  std::vector<ProfileEntry> TakeProfile() override { return profile_.Take(); }

 private:
  int QueryHeads(const op::Attention& op) const {
    return program_.shape(op.q).width / program_.kv[op.kv.slot].head_dim;
  }

  void ReserveFor(const PackedMatrix* matrix) {
    if (matrix == nullptr) return;
    thread_bytes_ = std::max(thread_bytes_, products_.ThreadScratchBytes(*matrix));
  }

  void Prepare(const RowPhase& phase) {
    for (const RowPhase::Op& op : phase.ops) {
      if (const auto* angles = std::get_if<const op::Angles*>(&op)) {
        frequencies_[(*angles)->rope] = Frequencies((*angles)->rope);
      }
    }
  }

  void Prepare(const ProductPhase& phase) {
    for (const ProductPhase::Op& op : phase.ops) {
      ReserveFor(op.matrix);
      ReserveFor(op.up);
    }
  }

  void Prepare(const AttentionPhase& phase) {
    const op::Attention& op = *phase.op;
    thread_bytes_ = std::max(thread_bytes_, attention_.ThreadScratchBytes(op.kv));
    phase_bytes_ = std::max(phase_bytes_, attention_.SharedScratchBytes(op.kv, QueryHeads(op)));
  }

  void Prepare(const ExpertPhase& phase) {
    for (const PackedExpert& expert : phase.set.experts) {
      for (const PackedMatrix* matrix : {expert.gate, expert.up, expert.down}) ReserveFor(matrix);
    }
    phase_bytes_ =
        std::max(phase_bytes_, experts_.SharedScratchBytes(phase.set, options_.max_rows));
  }

  // Scratch is each thread's own, then what one phase at a time may use, then the plan's buffers.
  RowSpan ThreadScratch() const { return {scratch_.data(), thread_bytes_}; }
  std::byte* PhaseScratch() const { return scratch_.data() + thread_bytes_ * options_.threads; }
  std::byte* Buffers() const { return PhaseScratch() + phase_bytes_; }

  RowSpan Rows(const Buffer& buffer) const {
    return {buffer.stride != 0 ? Buffers() + buffer.offset : nullptr, buffer.stride};
  }
  RowSpan Floats(Value value) const { return Rows(plan_.buffers[value.id].floats); }
  Activations Forms(Value value) const {
    return {Floats(value), Rows(plan_.buffers[value.id].blocks)};
  }

  void RunPhase(const RowPhase& phase, const Step& step, std::span<const int> rows) {
    const RowContext context{program_, plan_,        kernels_, attention_kernels_,
                             pages_,   frequencies_, step,     Buffers()};
    pool_->Run(static_cast<int>(rows.size()), [&](int row, int thread) {
      RunRowTask(context, phase, row, rows[row], RowAt<std::byte>(ThreadScratch(), thread));
    });
  }

  void RunPhase(const ProductPhase& phase, const Step& /*step*/, std::span<const int> rows) {
    batch_.clear();
    for (const ProductPhase::Op& op : phase.ops) {
      batch_.push_back(
          {op.matrix, op.up, Forms(op.x), static_cast<int>(rows.size()), Forms(op.out)});
    }
    products_.Run(batch_, *pool_, ThreadScratch());
  }

  void RunPhase(const AttentionPhase& phase, const Step& step, std::span<const int> rows) {
    const op::Attention& op = *phase.op;
    attention_.Run({step, rows, op.kv, QueryHeads(op), op.scale, Floats(op.q), Floats(op.out),
                    PhaseScratch(), ThreadScratch()},
                   *pool_);
  }

  void RunPhase(const ExpertPhase& phase, const Step& /*step*/, std::span<const int> rows) {
    const op::RoutedExperts& op = *phase.op;
    experts_.Run({phase.set, Floats(op.x), Floats(op.scores), Floats(op.out),
                  static_cast<int>(rows.size()), PhaseScratch(), ThreadScratch()},
                 *pool_);
  }

  const Program program_;
  const BackendOptions options_;
  const KernelTable& kernels_;
  const AttentionKernels& attention_kernels_;
  Weights weights_;
  const Plan plan_;
  KvPages pages_;
  ProductRunner products_;
  ExpertRunner experts_;
  AttentionRunner attention_;
  Profile profile_;
  std::map<Rope, std::vector<double>> frequencies_;

  std::vector<int> all_rows_;  // 0, 1, 2, ...
  std::vector<Product> batch_;
  size_t thread_bytes_ = 0;
  size_t phase_bytes_ = 0;
  Region scratch_;
  std::optional<ThreadPool> pool_;
};

}  // namespace
}  // namespace culet::cpu

std::unique_ptr<culet::Backend> culet::MakeCpuBackend(Program program,
                                                      const BackendOptions& options) {
  return std::make_unique<cpu::CpuBackend>(std::move(program), options);
}
