// What runs a program. A back end owns fusion, the layout of weights and the bytes of a KV page.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "backend/precision.h"
#include "backend/statistics.h"
#include "backend/step.h"

namespace culet {

// Where a back end may keep the weights in its own layout, to map them at the next start.
struct PackedCopy {
  std::filesystem::path folder;  // Empty: nowhere.
  std::string source_identity;   // Changes whenever the checkpoint's files do. Empty: it has none.
  size_t min_bytes = size_t{512} << 20;  // Smaller models are packed in no time.
};

struct BackendOptions {
  Precision precision = Precision::kFast;
  int threads = 1;
  int max_rows = 1;       // Of a step.
  int max_wanted = 1;     // Of a step.
  int max_positions = 1;  // Of a sequence.
  bool split_attention = true;
  bool eight_bit_kv = false;  // Not with kExact.
  bool profile = false;
  int replay_cores = 0;  // With `profile` and one thread: see ProfileEntry.
  std::string isa;       // For the CPU; empty for the best that it runs.
  PackedCopy packed_copy;
};

struct Requirements {
  size_t weight_bytes = 0;
  size_t scratch_bytes = 0;
  PerKind<size_t> page_bytes;
};

// Making a back end is cheap and reads no weights; Load() does that.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string Name() const = 0;
  virtual Requirements Measure() const = 0;

  // Page ids will be below `page_capacity`. Pages need take memory only once they are written.
  virtual void Load(PerKind<int> page_capacity) = 0;

  virtual void Run(const Step& step) = 0;
  // The output for step.wanted[index], until the next Run(). The caller may write over it.
  virtual std::span<float> Output(int index) = 0;

  // Says that nobody needs a page's contents, so its memory can go back to the system.
  virtual void DiscardPage(KvKind kind, PageId page) = 0;

  virtual AttentionCounters attention_counters() const = 0;
  virtual std::vector<ProfileEntry> TakeProfile() = 0;
};

}  // namespace culet
