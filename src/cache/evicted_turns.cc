#include "cache/evicted_turns.h"

#include <algorithm>
#include <cstddef>
#include <vector>

namespace culet {

void EvictedTurns::Add(const RestorePoint& point) {
  constexpr size_t kMostTurns = 1024;
  if (turns_.size() == kMostTurns) turns_.pop_front();
  const PageNode& node = *point.node;
  turns_.push_back({node.index, node.parent_digest, node.content,
                    point.position - node.index * positions_, point.visit.time});
}

int64_t EvictedTurns::Take(const SequenceView& sequence) {
  if (turns_.empty()) return 0;
  const auto content = [&](int page) {
    return ContentOf(sequence, page * positions_, (page + 1) * positions_);
  };
  std::vector<Digest> parents = {RootDigest(sequence.salt)};
  for (int page = 0; page < sequence.length() / positions_; ++page) {
    parents.push_back(ChainDigest(parents.back(), content(page)));
  }
  int64_t latest = 0;
  std::erase_if(turns_, [&](const Turn& turn) {
    const bool goes_on = turn.page < std::ssize(parents) && parents[turn.page] == turn.parent &&
                         SharedLength(content(turn.page), turn.content) >= turn.length;
    if (goes_on) latest = std::max(latest, turn.time);
    return goes_on;
  });
  return latest;
}

}  // namespace culet
