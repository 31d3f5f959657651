#include "engine/encode/soft_token_cache.h"

#include <iterator>
#include <utility>

namespace culet {
namespace {

Digest SoftTokenKey(const MediaInput& input, std::string_view salt) {
  return Hasher().Add(input.digest).Add(salt).Finish();
}

}  // namespace

std::shared_ptr<const SoftTokens> SoftTokenCache::Find(const MediaInput& input,
                                                       std::string_view salt) {
  const auto found = by_key_.find(SoftTokenKey(input, salt));
  if (found == by_key_.end()) return nullptr;
  entries_.splice(entries_.end(), entries_, found->second);
  return found->second->tokens;
}

std::shared_ptr<const SoftTokens> SoftTokenCache::Insert(const MediaInput& input,
                                                         std::string_view salt,
                                                         std::shared_ptr<const SoftTokens> tokens) {
  if (auto earlier = Find(input, salt)) return earlier;
  const Entry& entry = entries_.emplace_back(Entry{SoftTokenKey(input, salt), std::move(tokens)});
  bytes_ += entry.tokens->bytes();
  by_key_[entry.key] = std::prev(entries_.end());
  return entry.tokens;
}

size_t SoftTokenCache::Free(size_t bytes) {
  size_t freed = 0;
  for (auto entry = entries_.begin(); entry != entries_.end() && freed < bytes;) {
    if (entry->idle()) {
      freed += entry->tokens->bytes();
      by_key_.erase(entry->key);
      entry = entries_.erase(entry);
    } else {
      ++entry;
    }
  }
  bytes_ -= freed;
  return freed;
}

size_t SoftTokenCache::idle_bytes() const {
  size_t idle = 0;
  for (const Entry& entry : entries_) idle += entry.idle() ? entry.tokens->bytes() : 0;
  return idle;
}

}  // namespace culet
