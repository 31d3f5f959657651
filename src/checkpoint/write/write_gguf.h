// Saves a checkpoint's text tower as one GGUF file, and its encoders as another.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "checkpoint/checkpoint.h"
#include "tensor/quantise.h"

namespace culet {

struct WrittenTensor {
  std::string name;  // In the file.
  Format format = Format::kF32;
  bool is_vector = false;
  uint64_t bytes = 0;
  std::optional<QuantisationError> error;  // Absent if its values were only copied.
};

// Gets the bytes written and their total, several times a second. It may throw, to give up.
using WriteProgress = std::function<void(uint64_t done, uint64_t total)>;

// The tensors are floats or quantised views, which are read a few megabytes at a time. The file
// appears whole or not at all, does not depend on the number of threads, and is never one that the
// checkpoint was read from.
std::vector<WrittenTensor> WriteGguf(const Checkpoint& checkpoint,
                                     const std::filesystem::path& path, ThreadPool& pool,
                                     const WriteProgress& progress);

// Whether the checkpoint has encoders. Fails if they are damaged, or GGUF cannot describe them.
bool PrepareProjector(const Checkpoint& checkpoint);

// The same for the encoders, as a projector that llama.cpp reads too. Nothing is quantised.
std::vector<WrittenTensor> WriteProjector(const Checkpoint& checkpoint,
                                          const std::filesystem::path& path, ThreadPool& pool,
                                          const WriteProgress& progress);

}  // namespace culet
