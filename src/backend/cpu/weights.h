// Packing a checkpoint's matrices into the kernels' layout.
#pragma once

#include <cstdint>
#include <deque>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "backend/backend.h"
#include "backend/cpu/layouts.h"
#include "backend/cpu/updates.h"
#include "base/mapped_copy.h"
#include "base/mapped_file.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "tensor/tensor.h"

namespace culet::cpu {

// Of the packed bytes, which outlive a run as a copy on disk. Raise it with any change to them.
inline constexpr int kPackedFormatVersion = 2;

// What packing may do to a matrix of floats.
enum class Rounding : uint8_t { kNone, kToEightBits, kToBounded };

// All of a model's matrices, one after another in the order they are read.
class Weights {
 public:
  Weights(int strip_rows, bool fetch_across_pages)
      : strip_rows_(strip_rows), fetch_across_pages_(fetch_across_pages) {}

  // The matrix stays where it is, and gets its data from Load().
  const PackedMatrix* Add(const Tensor& source, Rounding rounding = Rounding::kNone);
  // Two matrices of one height whose units alternate, so that a gated product reads one stream.
  std::pair<const PackedMatrix*, const PackedMatrix*> AddPair(const Tensor& gate, const Tensor& up,
                                                              Rounding rounding = Rounding::kNone);

  UpdateWeights& updates() { return updates_; }

  size_t bytes() const { return bytes_ + updates_.bytes(); }

  // Maps the copy if there is one, else packs and saves it. Leaves no mapped source resident.
  // Returns false if it stopped at the deadline; the next call goes on from there.
  bool Load(ThreadPool& pool, const PackedCopy& options, Deadline deadline = kNoDeadline);

 private:
  struct Entry {
    Tensor source;
    PackedMatrix packed;
    size_t offset = 0;
    Rounding rounding = Rounding::kNone;
  };

  PackedMatrix& Place(const Tensor& source, Rounding rounding, size_t offset);
  void PointAt(std::byte* data);
  void FindMemory(const PackedCopy& options);
  bool Map(ThreadPool& pool, Deadline deadline);
  bool Pack(ThreadPool& pool, Deadline deadline);
  void DropSources() const;
  std::string Describe(const std::string& source_identity) const;

  int strip_rows_;
  bool fetch_across_pages_;
  std::deque<Entry> entries_;
  size_t bytes_ = 0;
  Region memory_;
  UpdateWeights updates_;
  std::unique_ptr<MappedFile> mapped_;
  size_t bytes_mapped_ = 0;
  size_t tasks_packed_ = 0;
  std::optional<MappedCopy> missing_copy_;
  std::future<void> saving_;  // Last: it reads the memory.
};

}  // namespace culet::cpu
