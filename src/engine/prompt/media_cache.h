// Keeps decoded media, so that what returns in a later turn is not decoded again.
#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "base/hash.h"
#include "base/log.h"
#include "engine/prompt/media_part.h"

namespace culet {

// All that one media part comes to.
struct DecodedMedia {
  MediaPart part;
  MediaPart sound_track;  // Has no blocks unless one is heard.
  std::string name;       // Of its file, with which notices start.
  std::vector<std::pair<LogLevel, std::string>> notices;

  size_t Bytes() const;
};

// For one model. Thread-safe. What was used longest ago goes first.
class MediaCache {
 public:
  static constexpr size_t kMaxBytes = size_t{1} << 30;

  // Null if it is not there.
  std::shared_ptr<const DecodedMedia> Find(const Digest& key);
  // Its parts must have nothing left to decode. What is larger than the room is not kept.
  void Insert(const Digest& key, DecodedMedia media);
  // Drops at once what no longer fits. The room starts at kMaxBytes, and never exceeds that.
  void SetRoom(size_t bytes);
  void Clear();

  size_t bytes() const;

 private:
  struct Kept {
    Digest key;
    size_t bytes = 0;
    std::shared_ptr<const DecodedMedia> media;
  };

  void ShrinkTo(size_t bytes);

  mutable std::mutex mutex_;
  std::list<Kept> by_use_;  // The latest last.
  std::map<Digest, std::list<Kept>::iterator> by_key_;
  size_t room_ = kMaxBytes;
  size_t bytes_ = 0;
};

}  // namespace culet
