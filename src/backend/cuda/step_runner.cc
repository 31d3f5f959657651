#include "backend/cuda/step_runner.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

namespace culet::cuda {
namespace {

// A longer step takes so long that starting its kernels one by one costs nothing.
constexpr int kMostGraphRows = 128;
constexpr size_t kSliceLaunches = 16;

}  // namespace

StepRunner::StepRunner(CudaSession& session, const Program& program, const LaunchPlan& plan,
                       const TiledWeights& weights, Scratch& workspace, Role role)
    : session_(session),
      context_(*session.context),
      program_(program),
      plan_(plan),
      weights_(weights),
      workspace_(workspace),
      role_(role),
      fetches_outputs_(!plan.ranking),
      writer_(program, plan, session.pages, context_.card().processors) {}

Launcher StepRunner::MakeLauncher() const {
  return {{program_, plan_, weights_, session_.text_weights.get(), session_.pages, scratch_, block_,
           workspace_.scratch(), context_.card().processors, session_.exact(),
           session_.overlap && context_.overlaps_kernels()},
          shape_};
}

void StepRunner::Start(const Step& step) {
  is_started_ = false;
  shape_ = {};
  if (step.rows.empty()) return;
  LaunchShape shape = {static_cast<int>(step.rows.size()), static_cast<int>(step.wanted.size())};
  workspace_.Hold(
      {shape.rows, shape.wanted, std::max(static_cast<int>(step.page_tables.size()), 1)});
  if (std::exchange(epoch_, workspace_.epoch()) != workspace_.epoch()) {
    graphs_.clear();
    scratch_ = ScratchLayout(program_, plan_, session_.options, workspace_.size());
  }
  block_.Set(plan_, shape);
  workspace_.SendBlock(
      writer_.WriteStep(step, block_, scratch_, *session_.pool, workspace_.FreeBlock()));
  shape.asks = plan_.ranking && shape.wanted > 0 && (plan_.drafting || !step.questions.empty());
  shape_ = shape;
  has_logits_.assign(shape.wanted, false);
  is_decode_ = step.IsDecode();
  next_launch_ = 0;
  is_started_ = true;
}

// Queues `count` pieces of work. For a profile it then waits, and counts the time of each.
template <typename QueueOne, typename DescribeOne>
void StepRunner::Timed(size_t count, const QueueOne& queue, const DescribeOne& describe) {
  const bool profiles = session_.options.profile;
  while (profiles && clocks_.size() <= count) clocks_.push_back(context_.NewEvent(true));
  if (profiles) context_.Mark(clocks_[0]);
  for (size_t i = 0; i < count; ++i) {
    queue(i);
    if (profiles) context_.Mark(clocks_[i + 1]);
  }
  if (!profiles) return;
  context_.Wait();
  for (size_t i = 0; i < count; ++i) {
    ProfileEntry entry = describe(i);
    entry.seconds = context_.SecondsBetween(clocks_[i], clocks_[i + 1]);
    session_.Profile(program_.name, entry);
  }
}

bool StepRunner::Queue(Deadline deadline) {
  const bool by_kernel = session_.options.profile && session_.profiles_kernels;
  const auto whole = [](size_t) { return ProfileEntry(); };
  if (shape_.rows == shape_.wanted && shape_.rows <= kMostGraphRows && !role_.is_side_work &&
      !by_kernel) {
    RecordedGraph& graph = graphs_[shape_];
    if (graph == nullptr) {
      MakeLauncher().WriteStep(launches_);
      graph = context_.Record(launches_, session_.overlap);
    }
    Timed(1, [&](size_t) { context_.Run(graph); }, whole);
    return true;
  }
  if (next_launch_ == 0) MakeLauncher().WriteStep(launches_);
  const bool pauses = role_.is_side_work && deadline != kNoDeadline;
  while (true) {
    std::span<const Launch> slice = std::span(launches_).subspan(next_launch_);
    if (pauses) slice = slice.first(std::min(slice.size(), kSliceLaunches));
    if (by_kernel) {
      Timed(
          slice.size(), [&](size_t i) { context_.Run(slice.subspan(i, 1), /*overlap=*/false); },
          [&](size_t i) { return Describe(slice[i]); });
    } else {
      Timed(1, [&](size_t) { context_.Run(slice, session_.overlap); }, whole);
    }
    next_launch_ += slice.size();
    if (next_launch_ == launches_.size()) return true;
    context_.Wait();
    if (std::chrono::steady_clock::now() >= deadline) return false;
  }
}

void StepRunner::QueueResults() {
  if (shape_.asks) {
    context_.Download(workspace_.results(), MakeLauncher().Address(plan_.ranking->answers),
                      shape_.wanted * sizeof(Answer));
  }
  if (fetches_outputs_) QueueOutputs();
}

void StepRunner::QueueOutputs() {
  const Launcher launcher = MakeLauncher();
  for (size_t i = plan_.ranking ? 1 : 0; i < program_.outputs.size(); ++i) {
    const int id = program_.outputs[i].id;
    const PlannedValue& value = plan_.values[id];
    context_.Download(workspace_.results() + scratch_.outputs[i],
                      reinterpret_cast<const char*>(launcher.Floats(id)),
                      sizeof(float) * value.stride * shape_.RowsOf(value.rows));
  }
}

bool StepRunner::Continue(Deadline deadline) {
  if (!is_started_) return true;
  is_queued_ = true;
  if (!Queue(deadline)) return false;
  QueueResults();
  is_started_ = false;
  if (role_.counts_attention && is_decode_ && session_.options.split_attention) {
    session_.counters.split_dispatches += plan_.cached_layers;
  }
  if (!session_.overlap) Wait();
  return true;
}

void StepRunner::Wait() {
  if (!is_queued_) return;
  context_.Wait();
  is_queued_ = false;
}

void StepRunner::Guess(const Step& step, int passes, std::span<TokenId> guesses) {
  if (passes > kMostPasses) Fail("a round has {} guesses, above {}", passes, kMostPasses);
  Start(step);
  is_started_ = false;
  for (int pass = 0; pass < passes; ++pass) {
    next_launch_ = 0;
    Queue(kNoDeadline);
  }
  auto* chains = reinterpret_cast<Guesses*>(workspace_.results() + scratch_.guesses);
  context_.Download(chains, workspace_.scratch() + block_.guesses, shape_.wanted * sizeof(Guesses));
  context_.Wait();
  for (int row = 0; row < shape_.wanted; ++row) {
    std::copy_n(chains[row].tokens, passes, &guesses[static_cast<size_t>(row) * passes]);
  }
}

void StepRunner::RequireRow(int row, int output) const {
  const int rows = shape_.RowsOf(program_.shape(program_.outputs.at(output)).rows);
  if (row < 0 || row >= rows) Fail("a step has {} rows of output, and no row {}", rows, row);
}

std::span<float> StepRunner::OutputRow(int row, int output) {
  RequireRow(row, output);
  const int id = program_.outputs[output].id;
  const PlannedValue& value = plan_.values[id];
  const size_t first = static_cast<size_t>(row) * value.stride;
  const bool stays = plan_.ranking && output == 0;
  void* rows = stays ? static_cast<void*>(workspace_.logits())
                     : workspace_.results() + scratch_.outputs[output];
  const std::span<float> floats(static_cast<float*>(rows) + first, value.width);
  if (stays && !has_logits_[row]) {
    is_queued_ = true;
    context_.Download(floats.data(), reinterpret_cast<char*>(MakeLauncher().Floats(id) + first),
                      floats.size_bytes());
    has_logits_[row] = true;
  } else if (!stays && !fetches_outputs_) {
    is_queued_ = true;
    QueueOutputs();
    fetches_outputs_ = true;
  }
  Wait();
  return floats;
}

void StepRunner::Read(int index, LogitAnswer& answer) const {
  const Answer& found = reinterpret_cast<const Answer*>(workspace_.results())[index];
  answer.finite = found.finite != 0;
  answer.best.clear();
  for (const Ranked& token : std::span(found.best, found.best_count)) {
    answer.best.push_back({token.id, token.logit, token.model_logit});
  }
  answer.top.clear();
  for (const Ranked& token : std::span(found.top, found.top_count)) {
    answer.top.push_back({token.id, token.logit});
  }
  answer.rest = found.rest;
  answer.log_total = found.total > 0 ? found.top[0].logit + std::log(found.total) : 0;
  answer.scored = found.scored;
}

const LogitAnswer* StepRunner::Foreseen(int row) {
  RequireRow(row, 0);
  if (!writer_.Asks(row)) return nullptr;
  Wait();
  Read(row, foreseen_);
  return &foreseen_;
}

const LogitAnswer& StepRunner::Ask(int row, const LogitQuestion& question) {
  if (!plan_.ranking || !FitsKernels(question, program_.shape(program_.outputs[0]).width)) {
    return Runner::Ask(row, question);
  }
  RequireRow(row, 0);
  is_queued_ = true;
  workspace_.SendBlock(writer_.WriteQuestion(question, scratch_, workspace_.FreeBlock()));
  Launcher launcher = MakeLauncher();
  launcher.WriteQuestion(row, launches_);
  context_.Run(launches_, session_.overlap);
  const size_t spare = shape_.wanted * sizeof(Answer);
  context_.Download(workspace_.results() + spare, launcher.Address(plan_.ranking->answers) + spare,
                    sizeof(Answer));
  Wait();
  Read(shape_.wanted, asked_);
  return asked_;
}

}  // namespace culet::cuda
