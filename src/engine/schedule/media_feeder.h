// Gets jobs the soft tokens for their next step: from a cache, or from the encoder, which works for
// one job at a time.
#pragma once

#include <cstddef>
#include <optional>

#include "engine/encode/media_encoder.h"
#include "engine/encode/soft_token_cache.h"
#include "engine/schedule/job.h"

namespace culet {

class MediaFeeder {
 public:
  // A step has up to `chunk` rows. Soft tokens that no job holds may take `cache_bytes`.
  MediaFeeder(MediaEncoder& encoder, int chunk, size_t cache_bytes)
      : encoder_(encoder), chunk_(chunk), cache_bytes_(cache_bytes) {}

  // Lets go of the items that the job has passed, and takes up those that are cached. Returns the
  // first that has to be encoded before its next step, if any.
  std::optional<size_t> Refresh(Job& job);

  // The job whose item is under way, or null.
  const Job* owner() const { return owner_; }
  // What Start() would add to bytes().
  size_t BytesToStart(const MediaInput& input);
  void Start(Job& job, size_t item);
  // Returns false if it stopped at the deadline.
  bool Continue(Deadline deadline);

  // For a job that stops running.
  void Release(Job& job);
  // Frees something that no job needs right now. Returns false if there is nothing.
  bool Shed();
  size_t bytes() const;

 private:
  void TrimCache();

  MediaEncoder& encoder_;
  const int chunk_;
  const size_t cache_bytes_;
  SoftTokenCache cache_;
  Job* owner_ = nullptr;
  size_t item_ = 0;
  size_t item_bytes_ = 0;  // Of the result that is on its way.
};

}  // namespace culet
