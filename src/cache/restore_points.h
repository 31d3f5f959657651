// The places where a later request may resume, and the order in which they are given up.
//
// A point pins the sliding pages of the window before it. It keeps all the global pages before it
// too, since the index frees only the ends of its branches.
#pragma once

#include <cstdint>
#include <map>
#include <ranges>
#include <utility>

#include "cache/prefix_index.h"

namespace culet {

enum class PointKind : uint8_t {
  kSparse,       // One every few windows, for an edit in the middle.
  kEarlierTurn,  // Its conversation has gone on since.
  // The rest are likely to be wanted, and rank alike.
  kEnd,        // Of what a request computed.
  kFork,       // Where conversations part, such as the end of the system turn.
  kTurnStart,  // The end of a prompt, or the start of its last model turn.
};

inline bool IsLikely(PointKind kind) { return kind >= PointKind::kEnd; }

// One request's use of the cache. Time is counted in requests.
struct Visit {
  int64_t time = 0;
  int64_t gap = 0;  // Since its conversation's last visit; 0 for a first one.
};

struct RestorePoint {
  PageNode* node = nullptr;  // Holds the last position before it.
  int position = 0;
  PointKind kind = PointKind::kSparse;
  Visit visit;
  bool saved = false;  // The disk tier has had its chance.
};

class RestorePoints {
 public:
  RestorePoints(PrefixIndex& index, const PageGeometry& geometry)
      : index_(index), geometry_(geometry) {}

  auto all() { return points_ | std::views::values; }
  auto In(const PageNode& node) const {
    return std::ranges::subrange(points_.lower_bound({node.id, 0}),
                                 points_.lower_bound({node.id + 1, 0})) |
           std::views::values;
  }

  // A point that is there already keeps its rank, if that is higher.
  void Add(PageNode& node, int position, PointKind kind, Visit visit);
  void Drop(const RestorePoint& point);
  void DropAllIn(const PageNode& node);
  // To a node with the same content and parent.
  void MoveAll(const PageNode& from, PageNode& to);

  // Whether `a` is given up before `b`, at the time `now`.
  static bool GoesBefore(const RestorePoint& a, const RestorePoint& b, int64_t now);

 private:
  void PinWindow(const RestorePoint& point, int change);

  PrefixIndex& index_;
  PageGeometry geometry_;
  std::map<std::pair<int64_t, int>, RestorePoint> points_;  // By node and position.
};

}  // namespace culet
