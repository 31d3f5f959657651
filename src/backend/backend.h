// What runs a program. A back end owns fusion, the layout of weights and the bytes of a KV page.
#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "backend/host_answerer.h"
#include "backend/precision.h"
#include "backend/program.h"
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
  int max_sequences = 1;  // Of a step.
  // A row sees no sliding position this far behind it, nor ahead past its step. 0: no limit.
  int window = 0;
};

struct Requirements {
  size_t weight_bytes = 0;
  size_t scratch_bytes = 0;
  PerKind<size_t> page_bytes;
};

using Deadline = std::chrono::steady_clock::time_point;
inline constexpr Deadline kNoDeadline = Deadline::max();

// Runs one program, a step at a time. The runners of one back end take turns on one thread, and any
// of them may run while another has stopped part of the way.
class Runner {
 public:
  virtual ~Runner() = default;

  // Takes up a step, and drops any that is unfinished. The step and all that it points to must stay
  // as they are until it is done or dropped.
  virtual void Start(const Step& step) = 0;
  // Works until the step is done, and then returns true, or until soon after the deadline. It
  // always gets somewhere, and the results do not depend on where it stopped. On a device, a step
  // counts as done once its work is queued.
  virtual bool Continue(Deadline deadline) = 0;
  // Blocks until the step for which Continue() returned true is really done on its device, and
  // throws its errors. Output() and Ask() wait by themselves.
  virtual void Wait() {}

  void Run(const Step& step) {
    Start(step);
    Continue(kNoDeadline);
  }

  // A row of Program::outputs[output], until the next Start(). `row` counts within that value's
  // RowSet, so it is usually an index into Step::wanted. The caller may write over it.
  std::span<float> Output(int row, int output = 0) { return OutputRow(row, output); }

  // The answer to Step::questions[row], if the runner worked it out with the step, or else null.
  virtual const LogitAnswer* Foreseen(int /*row*/) { return nullptr; }
  // About that wanted row of output 0, which it leaves as it is. The result lasts until the next
  // Ask() or Start().
  virtual const LogitAnswer& Ask(int row, const LogitQuestion& question) {
    return answerer_.Answer(Output(row), question);
  }

  // Whether it runs its Program::loop itself, and so has Guess().
  virtual bool ChainsGuesses() const { return false; }
  // Runs the step `passes` times, each on the input that the one before makes. `guesses` is
  // [wanted row, pass]. It leaves no outputs.
  virtual void Guess(const Step& /*step*/, int /*passes*/, std::span<TokenId> /*guesses*/) {
    throw std::logic_error("this runner makes one guess at a time");
  }

 private:
  virtual std::span<float> OutputRow(int row, int output) = 0;

  HostAnswerer answerer_;
};

// A further runner on a back end's threads or device. Making one is cheap and reads no weights. It
// must not outlive its back end, which is loaded before it.
class Companion : public Runner {
 public:
  // A GPU's back end may leave a companion on the host, where it gives other bits.
  virtual bool IsOnGpu() const { return false; }
  virtual size_t WeightBytes() const = 0;
  virtual size_t ScratchBytes(StepSize size) const = 0;

  // Reads its weights, and stops as Continue() does. Returns true once they are all there.
  virtual bool ContinueLoading(Deadline deadline) = 0;
  void Load() { ContinueLoading(kNoDeadline); }
  // Replaces its scratch with that for steps of up to `size`, which drops its step and outputs.
  // It has none at first, and none after Reserve({}).
  virtual void Reserve(StepSize size) = 0;
};

// Making a back end is cheap and reads no weights; Load() does that.
class Backend : public Runner {
 public:
  virtual std::string Name() const = 0;
  virtual Requirements Measure() const = 0;

  // Page ids will be below `page_capacity`. Pages need take memory only once they are provided.
  virtual void Load(PerKind<int> page_capacity) = 0;

  // For a program with weights of its own: a tower, or the drafter, which borrows the KV cache.
  // `source_identity` is as in PackedCopy.
  virtual std::unique_ptr<Companion> MakeCompanion(Program program,
                                                   std::string source_identity) = 0;
  // A second runner of this back end's own program, weights and pages, with only its scratch to
  // itself. A long step that cannot be cut runs there, while other sequences' steps go on here.
  virtual std::unique_ptr<Companion> MakeTwin() = 0;

  // Comes before a page's first use, and its first after DiscardPage(); more calls do no harm.
  // Throws if there is no memory for it.
  virtual void ProvidePage(KvKind kind, PageId page) = 0;
  // Says that nobody needs a page's contents, so its memory can go back to the system.
  virtual void DiscardPage(KvKind kind, PageId page) = 0;
  virtual void CopyPage(KvKind kind, PageId from, PageId to) = 0;
  // `bytes` has Requirements::page_bytes[kind].
  virtual void ReadPage(KvKind kind, PageId page, std::span<std::byte> bytes) = 0;
  virtual void WritePage(KvKind kind, PageId page, std::span<const std::byte> bytes) = 0;
  // Names the arithmetic and the layout. With the same weights, back ends of one format write the
  // same pages, and can read each other's.
  virtual std::string PageFormat() const = 0;

  // Throws if a failure has left its device unable to do any more work.
  virtual void CheckDevice() {}

  virtual AttentionCounters attention_counters() const = 0;
  // Its companions' work is there too, under their programs' names.
  virtual std::vector<ProfileEntry> TakeProfile() = 0;
};

}  // namespace culet
