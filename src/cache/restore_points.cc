#include "cache/restore_points.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>

namespace culet {
namespace {

PointKind Rank(PointKind kind) { return std::min(kind, PointKind::kEnd); }

}  // namespace

void RestorePoints::Add(PageNode& node, int position, PointKind kind, Visit visit) {
  const auto [entry, is_new] =
      points_.try_emplace({node.id, position}, RestorePoint{&node, position, kind, visit});
  RestorePoint& point = entry->second;
  if (is_new) return PinWindow(point, 1);
  if (Rank(kind) < Rank(point.kind)) return;
  point.kind = std::max(point.kind, kind);
  point.visit = visit;
  point.saved = false;  // Saving it again writes nothing, but counts as a use.
}

void RestorePoints::Drop(const RestorePoint& point) {
  PinWindow(point, -1);
  points_.erase({point.node->id, point.position});
}

void RestorePoints::DropAllIn(const PageNode& node) {
  while (!In(node).empty()) Drop(In(node).front());
}

void RestorePoints::MoveAll(const PageNode& from, PageNode& to) {
  while (!In(from).empty()) {
    const RestorePoint& point = In(from).front();
    Add(to, point.position, point.kind, point.visit);
    Drop(point);
  }
}

void RestorePoints::PinWindow(const RestorePoint& point, int change) {
  const int first = geometry_.FirstPageKeptAt(point.position);
  PageNode* node = point.node;
  do {
    index_.Pin(*node, change);
    node = node->parent;
  } while (node != nullptr && node->index >= first);
}

// Within a rank, the first to go is the one furthest from the time when it is due back, early or
// late. For requests that never return that is the least recently used. Conversations that take
// turns would each lose their pages just before they needed them by that rule alone.
bool RestorePoints::GoesBefore(const RestorePoint& a, const RestorePoint& b, int64_t now) {
  const auto worth = [now](const RestorePoint& point) {
    const int64_t due = point.visit.time + point.visit.gap;
    return std::tuple(Rank(point.kind), -std::abs(now - due), point.visit.time, -point.position);
  };
  return worth(a) < worth(b);
}

}  // namespace culet
