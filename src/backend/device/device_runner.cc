#include "backend/device/device_runner.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"

namespace culet::device {
namespace {

constexpr size_t kKeptGraphs = 32;
constexpr int kRowsWorthSlices = 256;
// Up to here a step's time goes on starting kernels, of which guards would add a quarter.
constexpr int kMostUnguardedRows = 64;

bool IsDecode(const Step& step) { return step.rows.size() == step.page_tables.size(); }

bool HasPage(PageTable table, int position) {
  const int index = position / kPagePositions;
  return index < std::ssize(table) && table[index] != kNoPage;
}

}  // namespace

bool DeviceRunner::Successor::Is(const Step& actual) const {
  if (actual.rows.size() != step.rows.size() || actual.wanted != step.wanted) return false;
  for (size_t i = 0; i < step.rows.size(); ++i) {
    const StepRow& row = step.rows[i];
    const StepRow& other = actual.rows[i];
    if (row.position != other.position || row.sequence != other.sequence) return false;
    for (const KvKind kind : kKvKinds) {
      const Interval seen = row.visible[kind];
      const PageTable ours = step.page_tables[row.sequence][kind];
      const PageTable theirs = actual.page_tables.at(row.sequence)[kind];
      const int end = row.position / kPagePositions + 1;
      const int first = seen.begin / kPagePositions;
      if (seen.begin != other.visible[kind].begin || seen.end != other.visible[kind].end ||
          std::ssize(theirs) < end ||
          !std::equal(ours.begin() + first, ours.begin() + end, theirs.begin() + first)) {
        return false;
      }
    }
  }
  return true;
}

DeviceRunner::DeviceRunner(const DeviceProgram& program, Stage& stage, Role role,
                           bool counts_attention)
    : program_(program),
      session_(program.session()),
      stage_(stage),
      role_(role),
      counts_attention_(counts_attention) {}

// An overflow can be put right afterwards only if it shows, so only where every row is wanted.
StepShape DeviceRunner::ShapeOf(const Step& step) const {
  StepShape shape = program_.inputs().ShapeOf(step);
  shape.guarded = always_guards_ || shape.wanted < shape.rows || shape.rows > kMostUnguardedRows;
  return shape;
}

Graph& DeviceRunner::GraphFor(const StepShape& shape) {
  const auto found =
      std::ranges::find_if(graphs_, [&](const auto& entry) { return entry.first == shape; });
  if (found == graphs_.end()) {
    graphs_.emplace_front(shape, program_.Record(stage_.workspace(), shape));
    if (graphs_.size() > kKeptGraphs) graphs_.pop_back();
  } else {
    if (found->second->IsStale()) found->second = program_.Record(stage_.workspace(), shape);
    graphs_.splice(graphs_.begin(), graphs_, found);
  }
  return *graphs_.front().second;
}

void DeviceRunner::Start(const Step& step) {
  step_ = nullptr;
  finished_ = true;
  started_ = std::chrono::steady_clock::now();
  if (step.rows.empty()) return;
  std::optional<Successor> expected = std::exchange(successor_, std::nullopt);
  const bool is_prepared = expected && expected->Is(step);
  shape_ = is_prepared ? std::move(expected->shape) : ShapeOf(step);
  shape_.guarded |= always_guards_;
  GraphFor(shape_);
  std::byte* block = stage_.NextBlock(shape_.block_bytes);
  if (!is_prepared) program_.inputs().FillPlaces(step, shape_, session_.pages.capacity(), block);
  program_.inputs().FillValues(step, shape_, *session_.pool, block);
  step_ = &step;
  slices_done_ = 0;
}

bool DeviceRunner::Continue(Deadline deadline) {
  if (step_ == nullptr) return true;
  Graph& graph = *graphs_.front().second;
  if (slices_done_ == 0) stage_.UploadNext(graph, shape_.block_bytes);
  if (role_ == Role::kCompanion && shape_.rows > kRowsWorthSlices) {
    while (!graph.ComputeSlice(slices_done_++)) {
      session_.device->Wait();
      if (std::chrono::steady_clock::now() >= deadline) return false;
    }
  } else {
    graph.Compute();
  }
  Download(graph);
  finished_ = false;
  if (counts_attention_) CountAttention();
  if (!session_.overlap || session_.options.profile) {
    Finish();
  } else if (role_ == Role::kWhole) {
    PrepareSuccessor();
  }
  step_ = nullptr;
  return true;
}

void DeviceRunner::Download(Graph& graph) {
  const int count = static_cast<int>(program_.program().outputs.size());
  size_t total = 0;
  for (int i = 0; i < count; ++i) total += program_.OutputBytes(shape_, i);
  std::byte* next = stage_.Outputs(total);
  outputs_.clear();
  for (int i = 0; i < count; ++i) {
    outputs_.push_back(reinterpret_cast<float*>(next));
    const size_t bytes = program_.OutputBytes(shape_, i);
    if (bytes > 0) graph.Download(i, outputs_.back());
    next += bytes;
  }
}

void DeviceRunner::CountAttention() const {
  if (!IsDecode(*step_)) return;
  AttentionCounters& counters = session_.counters;
  for (const KvKind kind : kKvKinds) {
    const int layers = program_.attention_layers()[kind];
    if (program_.routes()[kind] != AttentionRoute::kUnfused) {
      counters.split_dispatches += layers;
    } else if (layers > 0 && !program_.fallback_reason().empty()) {
      counters.fallback_reason = program_.fallback_reason();
      if (counters.split_fallbacks == 0) {
        Warn("attention is not fused, so decoding is slower: {}", counters.fallback_reason);
      }
      counters.split_fallbacks += layers;
    }
  }
}

void DeviceRunner::PrepareSuccessor() {
  if (!IsDecode(*step_) || shape_.wanted < shape_.rows) return;
  const BackendOptions& options = session_.options;
  Successor next = {.step = {.rows = step_->rows, .wanted = step_->wanted}};
  for (const PerKind<PageTable>& tables : step_->page_tables) {
    next.pages.push_back({{tables.sliding.begin(), tables.sliding.end()},
                          {tables.global.begin(), tables.global.end()}});
    next.step.page_tables.push_back({next.pages.back().sliding, next.pages.back().global});
  }
  bool has_pages = true;
  for (StepRow& row : next.step.rows) {
    const int end = ++row.position + 1;
    if (end > options.max_positions) return;
    const int begin = options.window > 0 ? end - options.window : 0;
    row.visible = {{std::max(begin, row.visible.sliding.begin), end},
                   {row.visible.global.begin, end}};
    // A page that is not in use yet may be another by then.
    has_pages &= row.position % kPagePositions != 0;
    for (const KvKind kind : kKvKinds) {
      has_pages &= HasPage(next.step.page_tables[row.sequence][kind], row.position);
    }
  }
  next.shape = ShapeOf(next.step);
  GraphFor(next.shape);
  if (!has_pages) return;
  program_.inputs().FillPlaces(next.step, next.shape, session_.pages.capacity(),
                               stage_.NextBlock(next.shape.block_bytes));
  successor_ = std::move(next);
}

// An overflow reaches every channel of its row.
bool DeviceRunner::OutputsAreFinite() const {
  const Program& program = program_.program();
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const size_t width = program.shape(program.outputs[i]).width;
    for (int row = 0; row < shape_.rows; ++row) {
      if (!std::isfinite(outputs_[i][row * width])) return false;
    }
  }
  return true;
}

void DeviceRunner::Finish() {
  if (std::exchange(finished_, true)) return;
  session_.device->Wait();
  if (!shape_.guarded && !OutputsAreFinite()) {
    shape_.guarded = true;
    Graph& graph = GraphFor(shape_);
    stage_.UploadAgain(graph, shape_.block_bytes);
    graph.Compute();
    Download(graph);
    session_.device->Wait();
    always_guards_ = OutputsAreFinite();  // Else the cause lay elsewhere.
  }
  if (!session_.options.profile) return;
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - started_;
  session_.Profile(program_.program().name, {.seconds = elapsed.count()});
}

std::span<float> DeviceRunner::OutputRow(int row, int output) {
  Finish();
  const Program& program = program_.program();
  const size_t width = program.shape(program.outputs[output]).width;
  return {outputs_[output] + row * width, width};
}

}  // namespace culet::device
