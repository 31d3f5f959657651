// The memory that requests take outside the engine: bodies, decoded media, prompts that wait, and
// answers that are not yet sent. Nobody waits for it, since those who wait would hold some too.
#pragma once

#include <cstddef>
#include <mutex>

namespace culet::server {

// A request that takes no more passes whatever the others hold: it may be a health check.
inline constexpr size_t kSmallRequestBytes = 64 << 10;

// What is counted for each of these, at its peak.
inline constexpr size_t kMemoryPerBodyByte = 4;     // The text, and the parser's copies of it.
inline constexpr size_t kMemoryPerJsonValue = 128;  // Parsed, and read into a conversation.
inline constexpr size_t kMemoryPerTextByte = 64;    // Tokenizing text that has no breaks.
inline constexpr size_t kMemoryPerPromptToken = 12;
// Up to this size, a body is parsed and tokenized within the server's own memory.
inline constexpr size_t kSmallBodyBytes = kSmallRequestBytes / kMemoryPerBodyByte;

// Both classes are thread-safe.
class RequestMemory {
 public:
  explicit RequestMemory(size_t limit);

  size_t limit() const { return limit_; }
  size_t used() const;
  // Throws the 413 for what would not fit even alone.
  void CheckSize(size_t bytes) const;

 private:
  friend class MemoryCharge;

  const size_t limit_;
  mutable std::mutex mutex_;
  size_t used_ = 0;
};

// One request's share of it.
class MemoryCharge {
 public:
  explicit MemoryCharge(RequestMemory& memory) : memory_(memory) {}
  ~MemoryCharge() { Force(0); }
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;

  // These throw the 413, or a 429 if others hold too much, and then change nothing.
  void Set(size_t bytes);
  void Add(size_t bytes);
  // For what is there already, and cannot be refused.
  void Force(size_t bytes);

 private:
  void Change(size_t bytes);

  RequestMemory& memory_;
  size_t bytes_ = 0;
};

}  // namespace culet::server
