// Encoded media by content, so that a picture costs its tower once however often it is sent. The
// cache has no limit of its own: its owner counts bytes() against the budget, and calls Free().
#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <string_view>

#include "base/hash.h"
#include "engine/encode/media_encoder.h"
#include "media/media_input.h"

namespace culet {

// For one thread, which is also the only one to hold what it returns.
class SoftTokenCache {
 public:
  // Null unless it was inserted with this salt: see Request::cache_salt.
  std::shared_ptr<const SoftTokens> Find(const MediaInput& input, std::string_view salt);
  // Returns the cache's entry, which is an earlier one if there is any.
  std::shared_ptr<const SoftTokens> Insert(const MediaInput& input, std::string_view salt,
                                           std::shared_ptr<const SoftTokens> tokens);

  // Drops entries that nobody else holds, the least recently used first, until it has freed
  // `bytes` or there are none. Returns what it freed.
  size_t Free(size_t bytes);

  size_t bytes() const { return bytes_; }
  // The most that Free() could give.
  size_t idle_bytes() const;

 private:
  struct Entry {
    Digest key;
    std::shared_ptr<const SoftTokens> tokens;

    bool idle() const { return tokens.use_count() == 1; }
  };

  std::list<Entry> entries_;  // The least recently used first.
  std::map<Digest, std::list<Entry>::iterator> by_key_;
  size_t bytes_ = 0;
};

}  // namespace culet
