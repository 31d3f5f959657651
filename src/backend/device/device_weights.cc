#include "backend/device/device_weights.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/log.h"

namespace culet::device {
namespace {

constexpr size_t kBatchBytes = size_t{16} << 20;  // Encoded, sent and dropped at a time.

// Dividing a position by this leaves no angle.
constexpr float kNeverTurns = 1e30F;

std::vector<float> Divisors(const Rope& rope) {
  std::vector<float> divisors(rope.head_dim / 2, kNeverTurns);
  std::ranges::transform(Frequencies(rope), divisors.begin(),
                         [](double frequency) { return static_cast<float>(1 / frequency); });
  return divisors;
}

}  // namespace

DeviceWeights::DeviceWeights(Device& device, const Program& program, bool exact)
    : device_(device), exact_(exact) {
  for (const Operation& operation : program.operations) AddOperation(operation);
  std::vector<ArrayShape> shapes;
  shapes.reserve(sources_.size());
  for (const auto& [stack, encoding] : sources_) {
    shapes.push_back(
        {encoding.format, encoding.terms * stack[0].cols, stack[0].rows, std::ssize(stack)});
  }
  arrays_ = device.Describe(shapes);
}

void DeviceWeights::AddOperation(const Operation& operation) {
  if (const auto* norm = std::get_if<op::Norm>(&operation)) {
    AddVector(&norm->gain, norm->gain);
  } else if (const auto* affine = std::get_if<op::Affine>(&operation)) {
    AddVector(&affine->shift, affine->shift);
    AddVector(&affine->scale, affine->scale);
  } else if (const auto* angles = std::get_if<op::Angles>(&operation)) {
    AddVector(&angles->rope, derived_.emplace_back(Divisors(angles->rope)));
  } else if (const auto* linear = std::get_if<op::Linear>(&operation)) {
    AddMatrix(&linear->weight, linear->weight);
  } else if (const auto* gated = std::get_if<op::GatedLinear>(&operation)) {
    AddMatrix(&gated->gate, gated->gate);
    AddMatrix(&gated->up, gated->up);
  } else if (const auto* routed = std::get_if<op::RoutedExperts>(&operation)) {
    for (const auto matrix : {&op::Expert::gate, &op::Expert::up, &op::Expert::down}) {
      AddExperts(*routed, matrix);
    }
    std::vector<float>& scales = derived_.emplace_back();
    for (const op::Expert& expert : routed->experts) scales.push_back(expert.scale);
    AddVector(&routed->experts[0].scale, scales);
  }
}

void DeviceWeights::AddVector(const void* member, const std::vector<float>& values) {
  if (values.empty()) return;
  index_[member] = {static_cast<int>(sources_.size()), 1};
  sources_.push_back(
      {{{Format::kF32, 1, std::ssize(values), std::as_bytes(std::span(values)).data()}}});
}

void DeviceWeights::AddMatrix(const void* member, const Tensor& matrix) {
  constexpr int64_t kRowMultiple = 256;
  const Encoding encoding = Choose({matrix});
  const auto fitting =
      static_cast<int64_t>(device_.LargestArray() / encoding.RowBytes(matrix.cols));
  const int64_t height = fitting >= matrix.rows
                             ? matrix.rows
                             : std::max<int64_t>(fitting / kRowMultiple, 1) * kRowMultiple;
  index_[member] = {static_cast<int>(sources_.size()),
                    static_cast<int>(DivideUp(matrix.rows, height))};
  for (int64_t first = 0; first < matrix.rows; first += height) {
    sources_.push_back({{matrix.Rows(first, std::min(height, matrix.rows - first))}, encoding});
  }
}

void DeviceWeights::AddExperts(const op::RoutedExperts& routed, Tensor op::Expert::* matrix) {
  index_[&(routed.experts[0].*matrix)] = {static_cast<int>(sources_.size()), 1};
  Source& source = sources_.emplace_back();
  for (const op::Expert& expert : routed.experts) source.stack.push_back(expert.*matrix);
  source.encoding = Choose(source.stack);
}

Encoding DeviceWeights::Choose(const std::vector<Tensor>& stack) const {
  const Encoding encoding = EncodingOf(stack[0]);
  const bool alike = std::ranges::all_of(
      stack, [&](const Tensor& matrix) { return EncodingOf(matrix) == encoding; });
  return !exact_ && alike && device_.Multiplies(encoding.format) ? encoding : Encoding{};
}

void DeviceWeights::Upload(int array, ThreadPool& pool, std::vector<std::byte>& buffer,
                           std::vector<ScaleLosses>& losses) {
  const Encoding encoding = sources_[array].encoding;
  size_t offset = 0;
  for (const Tensor& matrix : sources_[array].stack) {
    const size_t row_bytes = encoding.RowBytes(matrix.cols);
    const auto batch_rows = static_cast<int64_t>(DivideUp(kBatchBytes, row_bytes));
    for (int64_t first = 0; first < matrix.rows; first += batch_rows) {
      const Tensor batch = matrix.Rows(first, std::min(batch_rows, matrix.rows - first));
      std::span<const std::byte> bytes(batch.data, batch.rows * row_bytes);
      if (!IsEncoded(batch, encoding)) {
        buffer.resize(std::max(buffer.size(), bytes.size()));
        pool.Run(static_cast<int>(batch.rows), [&](int row, int thread) {
          EncodeRow(batch, row, encoding, &buffer[row * row_bytes], losses[thread]);
        });
        bytes = {buffer.data(), bytes.size()};
      }
      arrays_->Write(array, offset, bytes);
      offset += bytes.size();
      batch.DropPages();
    }
  }
}

bool DeviceWeights::Load(ThreadPool& pool, Deadline deadline) {
  if (losses_.empty()) {
    arrays_->Allocate();
    losses_.resize(pool.threads());
  }
  if (uploaded_ == std::ssize(sources_)) return true;
  std::vector<std::byte> buffer;
  do {
    Upload(uploaded_++, pool, buffer, losses_);
  } while (uploaded_ < std::ssize(sources_) && std::chrono::steady_clock::now() < deadline);
  if (uploaded_ < std::ssize(sources_)) return false;
  ScaleLosses total;
  for (const ScaleLosses& part : losses_) {
    total.rounded += part.rounded;
    total.overflowed += part.overflowed;
  }
  if (total.overflowed > 0) {
    Fail("{} of the weights' scales are too large for the float16 that {} keeps them in; use {}",
         total.overflowed, device_.info().name, Spell("device", "cpu"));
  }
  if (total.rounded > 0) {
    Notice("{} of the weights' scales are below 2^-17, and were rounded to float16 for {}",
           total.rounded, device_.info().name);
  }
  return true;
}

}  // namespace culet::device
