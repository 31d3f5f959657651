#include "backend/cpu/weights.h"

#include <algorithm>
#include <vector>

#include "backend/cpu/strip_packer.h"
#include "base/arithmetic.h"

namespace culet::cpu {
namespace {

// Of one packing task: about a huge page, so that two threads seldom wait for the same one.
constexpr size_t kTaskBytes = size_t{2} << 20;

int StripCount(const PackedMatrix& matrix, int strip_rows) {
  return RoundUp(matrix.rows, kBlock) / strip_rows;
}

}  // namespace

const PackedMatrix* Weights::Add(const Tensor& source) {
  PackedMatrix& matrix =
      entries_.emplace_back(Entry{source, DescribePacking(source, strip_rows_), bytes_}).packed;
  matrix.bytes = matrix.strip_bytes * StripCount(matrix, strip_rows_);
  bytes_ += RoundUp(matrix.bytes, 64);
  return &matrix;
}

void Weights::Pack(ThreadPool& pool) {
  struct Task {
    const Entry* entry;
    int first_row;
    int rows;
  };
  memory_ = Region(bytes_);
  std::vector<Task> tasks;
  int max_cols = 0;
  for (Entry& entry : entries_) {
    PackedMatrix& matrix = entry.packed;
    matrix.data = memory_.data() + entry.offset;
    max_cols = std::max(max_cols, matrix.cols);
    const int rows = static_cast<int>(DivideUp(kTaskBytes, matrix.strip_bytes)) * strip_rows_;
    for (int first = 0; first < matrix.rows; first += rows) {
      tasks.push_back({&entry, first, std::min(rows, matrix.rows - first)});
    }
  }
  std::vector<StripPacker> packers(pool.threads(), StripPacker(strip_rows_, max_cols));
  pool.Run(static_cast<int>(tasks.size()), [&](int index, int thread) {
    const Task& task = tasks[index];
    const Entry& entry = *task.entry;
    for (int row = task.first_row; row < task.first_row + task.rows; row += strip_rows_) {
      packers[thread].Pack(entry.source, entry.packed, row);
    }
    entry.source.Rows(task.first_row, task.rows).DropPages();
  });
}

}  // namespace culet::cpu
