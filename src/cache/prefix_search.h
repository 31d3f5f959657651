// Finds how much of a sequence need not be computed.
#pragma once

#include <vector>

#include "cache/disk_tier.h"
#include "cache/prefix_index.h"

namespace culet {

// Where a page can be had. What `node` lacks is on the disk, if it is needed.
struct PageSource {
  Digest digest{};  // Unset for an open node.
  PageNode* node = nullptr;
};

// Good only until the cache next changes.
struct PrefixMatch {
  // The sequence can go on from here: every global page is there, and so is the last window.
  int length = 0;
  // For [0, length). If the last is not used to its end, it is to be copied.
  std::vector<PageSource> pages;

  int shared = 0;               // With any cached sequence, whether or not its window survives.
  std::vector<Digest> parents;  // Of each page that starts at or before `shared`.
};

// The longest match up to `limit`. It never ends inside a block. `disk` may be null.
PrefixMatch FindPrefix(const PrefixIndex& index, const DiskTier* disk, const PageGeometry& geometry,
                       const SequenceView& sequence, int limit);

}  // namespace culet
