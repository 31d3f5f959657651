// Writes a step's block: all that its kernels need to know beyond its shape. It checks whatever a
// kernel would use as an address.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backend/cuda/memory_layout.h"
#include "backend/logit_question.h"
#include "base/thread_pool.h"

namespace culet::cuda {

// Whether the kernels answer it, for a row of `width` logits. The host answers the others.
bool FitsKernels(const LogitQuestion& question, int width);

// Holds only buffers between steps.
class InputWriter {
 public:
  // All must outlive it.
  InputWriter(const Program& program, const LaunchPlan& plan, const PageArrays& pages,
              int processors)
      : program_(program), plan_(plan), pages_(pages), processors_(processors) {}

  // `block` has scratch.block_bytes. Each returns how many it used.
  size_t WriteStep(const Step& step, const BlockLayout& layout, const ScratchLayout& scratch,
                   ThreadPool& pool, char* block);
  // A block of that question alone, at offset 0.
  size_t WriteQuestion(const LogitQuestion& question, const ScratchLayout& scratch, char* block);

  // Whether the latest step's block holds that wanted row's question.
  bool Asks(int row) const { return asked_[row]; }

 private:
  template <typename T>
  T* At(size_t offset) const {
    return reinterpret_cast<T*>(block_ + offset);
  }
  int Take(size_t bytes);
  template <typename T>
  int Put(std::span<const T> items);

  PageId PageOf(const Step& step, const StepRow& row, KvKind kind, int page) const;
  void WriteRows(const Step& step);
  void WriteGiven(const Step& step, const BlockLayout& layout, ThreadPool& pool);
  TaskList WriteTasks(const Step& step, const SharedTasks& sight, int spare_sums);
  void WriteQuestions(const Step& step, const BlockLayout& layout, size_t list_bytes);
  Question PutQuestion(const LogitQuestion& question);

  const Program& program_;
  const LaunchPlan& plan_;
  const PageArrays& pages_;
  const int processors_;
  char* block_ = nullptr;
  size_t used_ = 0;
  size_t capacity_ = 0;
  std::vector<AttentionTask> tasks_;
  std::vector<bool> asked_;
};

}  // namespace culet::cuda
