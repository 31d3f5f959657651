#include "engine/prompt/media_cache.h"

#include <algorithm>

namespace culet {

size_t DecodedMedia::Bytes() const {
  constexpr size_t kBookkeepingBytes = 512;  // Of an entry, and of each block.
  size_t bytes = kBookkeepingBytes + name.size();
  for (const auto& [level, message] : notices) bytes += message.size();
  for (const MediaPart* one : {&part, &sound_track}) {
    bytes += one->after.size();
    for (const MediaBlock& block : one->blocks) {
      bytes += kBookkeepingBytes + block.before.size() + block.input->image.pixels.capacity() +
               sizeof(float) * block.input->samples.capacity();
    }
  }
  return bytes;
}

std::shared_ptr<const DecodedMedia> MediaCache::Find(const Digest& key) {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  by_use_.splice(by_use_.end(), by_use_, found->second);
  return found->second->media;
}

void MediaCache::Insert(const Digest& key, DecodedMedia media) {
  const size_t bytes = media.Bytes();
  const std::lock_guard lock(mutex_);
  if (bytes > room_ || by_key_.contains(key)) return;
  ShrinkTo(room_ - bytes);
  by_use_.push_back({key, bytes, std::make_shared<const DecodedMedia>(std::move(media))});
  bytes_ += bytes;
  by_key_[key] = std::prev(by_use_.end());
}

void MediaCache::SetRoom(size_t bytes) {
  const std::lock_guard lock(mutex_);
  room_ = std::min(bytes, kMaxBytes);
  ShrinkTo(room_);
}

void MediaCache::Clear() {
  const std::lock_guard lock(mutex_);
  ShrinkTo(0);
}

size_t MediaCache::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

void MediaCache::ShrinkTo(size_t bytes) {
  while (bytes_ > bytes) {
    bytes_ -= by_use_.front().bytes;
    by_key_.erase(by_use_.front().key);
    by_use_.pop_front();
  }
}

}  // namespace culet
