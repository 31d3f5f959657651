#include "backend/cpu/weights.h"

#include <algorithm>
#include <functional>
#include <string_view>
#include <vector>

#include "backend/cpu/bounded_packer.h"
#include "backend/cpu/strip_packer.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "base/log.h"
#include "base/mapped_copy.h"
#include "tensor/quantise.h"

namespace culet::cpu {
namespace {

// Of one packing task: about a huge page, so that two threads seldom wait for the same one.
constexpr size_t kTaskBytes = size_t{2} << 20;
constexpr size_t kMapTaskBytes = size_t{32} << 20;

void Save(const MappedCopy& copy, std::span<const std::byte> data) {
  try {
    const std::string folder = copy.path().parent_path().string();
    if (copy.Save(data)) {
      Notice("kept {} of packed weights in {}, for quicker starts; CULET_CACHE=off prevents that",
             HumanBytes(data.size()), folder);
    } else {
      Notice(
          "{} has no room to spare for {} of packed weights, so each start packs them again; "
          "CULET_CACHE names another folder, or off",
          folder, HumanBytes(data.size()));
    }
  } catch (const Error& error) {
    Warn("{}; the weights will be packed again at the next start", error.what());
  }
}

// [rows, cols] floats as Q8_0, with cols rounded up to whole blocks.
Tensor EightBitView(int64_t rows, int64_t cols, const float* floats) {
  return QuantisedView(
      {Format::kF32, rows, RoundUp(cols, kBlock), reinterpret_cast<const std::byte*>(floats)},
      Format::kQ8_0);
}

PackedMatrix DescribeRounded(const Tensor& source, Rounding rounding, int strip_rows) {
  if (rounding == Rounding::kToBounded) {
    return DescribeBounded(static_cast<int>(source.rows), static_cast<int>(source.cols));
  }
  return DescribePacking(
      rounding == Rounding::kNone ? source : EightBitView(source.rows, source.cols, nullptr),
      strip_rows);
}

// `floats` has room for a strip, whose rows it pads with zeros.
void PackRounded(const Tensor& source, PackedMatrix matrix, int first_row, int strip_rows,
                 StripPacker& packer, std::vector<float>& floats) {
  matrix.rows = std::min(strip_rows, matrix.rows - first_row);
  for (int row = 0; row < matrix.rows; ++row) {
    const std::span padded = std::span(floats).subspan(size_t{1} * row * matrix.cols, matrix.cols);
    DecodeRow(source, first_row + row, 0, padded.first(source.cols));
    std::ranges::fill(padded.subspan(source.cols), 0.0F);
    if (matrix.coding == Coding::kBounded) PackBoundedRow(padded, matrix, first_row + row);
  }
  if (matrix.coding == Coding::kBounded) return;
  matrix.data += first_row / kBlock * matrix.unit_stride +
                 first_row % kBlock / strip_rows * matrix.strip_bytes;
  packer.Pack(EightBitView(matrix.rows, matrix.cols, floats.data()), matrix, 0);
}

}  // namespace

PackedMatrix& Weights::Place(const Tensor& source, Rounding rounding, size_t offset) {
  if (!IsFloat(source.format)) rounding = Rounding::kNone;
  entries_.push_back({source, DescribeRounded(source, rounding, strip_rows_), offset, rounding});
  entries_.back().packed.fetch_across_pages = fetch_across_pages_;
  return entries_.back().packed;
}

const PackedMatrix* Weights::Add(const Tensor& source, Rounding rounding) {
  const PackedMatrix& matrix = Place(source, rounding, bytes_);
  bytes_ += RoundUp(matrix.bytes, 64);
  return &matrix;
}

std::pair<const PackedMatrix*, const PackedMatrix*> Weights::AddPair(const Tensor& gate,
                                                                     const Tensor& up,
                                                                     Rounding rounding) {
  PackedMatrix& first = Place(gate, rounding, bytes_);
  PackedMatrix& second = Place(up, rounding, bytes_ + first.unit_stride);
  first.unit_stride = second.unit_stride = first.unit_stride + second.unit_stride;
  bytes_ += RoundUp(first.bytes + second.bytes, 64);
  return {&first, &second};
}

void Weights::PointAt(std::byte* data) {
  for (Entry& entry : entries_) entry.packed.data = data + entry.offset;
}

// Each matrix's first bytes stand for which of the file's tensors it is.
std::string Weights::Describe(const std::string& source_identity) const {
  std::string matrices;
  for (const auto& [source, packed, offset, rounding] : entries_) {
    if (rounding != Rounding::kNone) {
      matrices += fmt::format("rounded {} {} ", static_cast<int>(rounding), kQuantiserVersion);
    }
    matrices += fmt::format("{} {} {} {} ", FormatName(source), source.rows, source.cols, offset);
    std::byte opening[32] = {};
    const std::span bytes(source.data, std::min(source.RowBytes(), sizeof opening));
    if (!source.mapped || !ReadMappedBytes(bytes, opening)) std::ranges::copy(bytes, opening);
    matrices.append(reinterpret_cast<const char*>(opening), sizeof opening);
  }
  return fmt::format("culet packed weights, version {}\nstrips of {}\nmatrices {:x}\n{}",
                     kPackedFormatVersion, strip_rows_, std::hash<std::string>()(matrices),
                     source_identity);
}

bool Weights::Load(ThreadPool& pool, const PackedCopy& options, Deadline deadline) {
  if (entries_.empty()) return true;
  updates_.Load(pool);
  if (mapped_ == nullptr && memory_.data() == nullptr) FindMemory(options);
  if (mapped_ != nullptr) return Map(pool, deadline);
  if (!Pack(pool, deadline)) return false;
  if (!missing_copy_) return true;
  const auto save = [this, copy = *std::exchange(missing_copy_, {})] {
    Save(copy, {memory_.data(), bytes_});
  };
  if (deadline == kNoDeadline) {
    save();
  } else {
    saving_ = std::async(std::launch::async, save);
  }
  return true;
}

void Weights::FindMemory(const PackedCopy& options) {
  if (!options.folder.empty() && !options.source_identity.empty() && bytes_ >= options.min_bytes) {
    const MappedCopy copy(options.folder, Describe(options.source_identity));
    mapped_ = copy.Open(bytes_);
    if (mapped_ != nullptr) {
      DropSources();
      return PointAt(const_cast<std::byte*>(mapped_->bytes().data()));
    }
    missing_copy_ = copy;
  }
  memory_ = Region(bytes_);
  PointAt(memory_.data());
}

// A prefetch does not fault a page in, so the first step would otherwise crawl.
bool Weights::Map(ThreadPool& pool, Deadline deadline) {
  const size_t task_bytes = deadline == kNoDeadline ? kMapTaskBytes : kTaskBytes;
  const size_t batch_bytes = deadline == kNoDeadline ? bytes_ : task_bytes * pool.threads();
  do {
    const std::span batch =
        mapped_->bytes().subspan(bytes_mapped_, std::min(batch_bytes, bytes_ - bytes_mapped_));
    pool.Run(static_cast<int>(DivideUp(batch.size(), task_bytes)), [&](int task, int) {
      const size_t first = task * task_bytes;
      LoadMappedPages(batch.subspan(first, std::min(task_bytes, batch.size() - first)));
    });
    bytes_mapped_ += batch.size();
  } while (bytes_mapped_ < bytes_ && std::chrono::steady_clock::now() < deadline);
  return bytes_mapped_ == bytes_;
}

bool Weights::Pack(ThreadPool& pool, Deadline deadline) {
  struct Task {
    const Entry* entry;
    int first_row;
    int rows;
  };
  std::vector<Task> tasks;
  int max_cols = 0;
  size_t max_rounded_cols = 0;
  for (const Entry& entry : entries_) {
    const PackedMatrix& matrix = entry.packed;
    max_cols = std::max(max_cols, matrix.cols);
    if (entry.rounding != Rounding::kNone) {
      max_rounded_cols = std::max<size_t>(max_rounded_cols, matrix.cols);
    }
    const int rows = static_cast<int>(DivideUp(kTaskBytes, matrix.strip_bytes)) * strip_rows_;
    for (int first = 0; first < matrix.rows; first += rows) {
      tasks.push_back({&entry, first, std::min(rows, matrix.rows - first)});
    }
  }
  std::vector<StripPacker> packers(pool.threads(), StripPacker(strip_rows_, max_cols));
  std::vector floats(pool.threads(), std::vector<float>(strip_rows_ * max_rounded_cols));
  const auto pack = [&](int index, int thread) {
    const Task& task = tasks[tasks_packed_ + index];
    const Entry& entry = *task.entry;
    for (int row = task.first_row; row < task.first_row + task.rows; row += strip_rows_) {
      if (entry.rounding != Rounding::kNone) {
        PackRounded(entry.source, entry.packed, row, strip_rows_, packers[thread], floats[thread]);
      } else {
        packers[thread].Pack(entry.source, entry.packed, row);
      }
    }
    entry.source.Rows(task.first_row, task.rows).DropPages();
  };
  const size_t batch = deadline == kNoDeadline ? tasks.size() : pool.threads();
  do {
    const size_t count = std::min(batch, tasks.size() - tasks_packed_);
    pool.Run(static_cast<int>(count), pack);
    tasks_packed_ += count;
  } while (tasks_packed_ < tasks.size() && std::chrono::steady_clock::now() < deadline);
  if (tasks_packed_ < tasks.size()) return false;
  DropSources();
  return true;
}

// Reading a matrix, or a norm's gain that lies beside it, maps some of its neighbours too.
void Weights::DropSources() const {
  for (const Entry& entry : entries_) entry.source.DropPages();
}

}  // namespace culet::cpu
