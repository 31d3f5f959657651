// Remembers when conversations that have lost their pages were last there, so that the cache learns
// how soon they come back. Without that, a rotation too large for it would never hit at all.
#pragma once

#include <cstdint>
#include <deque>

#include "cache/restore_points.h"

namespace culet {

class EvictedTurns {
 public:
  explicit EvictedTurns(const PageGeometry& geometry) : positions_(geometry.positions) {}

  void Add(const RestorePoint& point);
  // Forgets the turns that the sequence goes on from, and returns the latest one's time, or 0.
  int64_t Take(const SequenceView& sequence);

 private:
  struct Turn {
    int page = 0;
    Digest parent{};
    PageContent content;
    int length = 0;  // Within the page.
    int64_t time = 0;
  };

  int positions_;
  std::deque<Turn> turns_;  // The oldest first.
};

}  // namespace culet
