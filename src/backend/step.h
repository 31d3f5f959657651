// The inputs of one run of a program.
#pragma once

#include <span>
#include <vector>

#include "base/kv_page.h"
#include "base/token.h"

namespace culet {

// Positions [begin, end).
struct Interval {
  int begin = 0;
  int end = 0;
};

struct StepRow {
  TokenId token = 0;  // Within every table that the program looks up.
  int position = 0;
  int sequence = 0;  // Index into Step::page_tables.
  PerKind<Interval> visible;
};

// A sequence's pages by position / kPagePositions. Those that a row writes or sees all exist.
using PageTable = std::span<const PageId>;

struct Step {
  // A sequence's rows are adjacent, and their positions and intervals never go down.
  std::vector<StepRow> rows;
  std::vector<PerKind<PageTable>> page_tables;
  std::vector<int> wanted;  // Ascending indices of the rows whose output is wanted.
};

}  // namespace culet
