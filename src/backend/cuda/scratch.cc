#include "backend/cuda/scratch.h"

#include <algorithm>

namespace culet::cuda {

void Scratch::Reserve(StepSize size) {
  const WorkspaceSize needs = measure_(size);
  beyond_plan_.Resize(needs.scratch_bytes - std::min(needs.scratch_bytes, planned_bytes_),
                      "a step's scratch");
  ++epoch_;
  size_ = {0, 0, 0};
  // First, so that the old and the new never both exist.
  scratch_ = block_ = results_ = nullptr;
  logits_ = {};
  if (size.rows == 0) return;
  scratch_ = context_.Allocate(needs.scratch_bytes);
  block_ = context_.Pin(needs.block_bytes);
  results_ = context_.Pin(needs.result_bytes);
  if (needs.logit_bytes > 0) logits_ = Region(needs.logit_bytes);
  if (sent_ == nullptr) sent_ = context_.NewEvent();
  size_ = size;
}

void Scratch::Hold(StepSize size) {
  size = {std::max(size.rows, size_.rows), std::max(size.wanted, size_.wanted),
          std::max(size.sequences, size_.sequences)};
  if (size != size_) Reserve(size);
}

char* Scratch::FreeBlock() {
  context_.Wait(sent_);
  return block_.get();
}

void Scratch::SendBlock(size_t bytes) {
  context_.Upload(scratch_.get(), block_.get(), bytes);
  context_.Mark(sent_);
}

}  // namespace culet::cuda
