// All that a device's graph depends on. Steps of one shape differ only in one block of inputs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "backend/program.h"

namespace culet::device {

enum class AttentionRoute : uint8_t {
  kPaged,     // Fused, and reads the cache through a list of its rows.
  kGathered,  // Fused, on a copy of those rows.
  kUnfused,   // Two products and a softmax, on such a copy.
};

// Adjacent rows that attend in one operation. Each sequence among them has its own list of cache
// rows, so nothing that it does not own can reach it, not even a NaN under a mask.
struct Sight {
  int first_row = 0;  // In its row set.
  int rows = 0;
  int sequences = 0;
  int height = 0;     // Queries of each sequence. One that has fewer repeats its last.
  int positions = 0;  // Of each sequence, padded with a row of zeros.

  // Offsets in the block.
  size_t cache_rows = 0;  // int32 [sequences, positions]
  size_t mask = 0;        // float16 [sequences, height, positions]: 0 or minus infinity.
  size_t spread = 0;      // int32 [sequences, height], if ragged: each query's row.
  size_t collect = 0;     // int32 [rows], if ragged: each row's query.

  bool ragged() const { return rows != sequences * height; }
  bool operator==(const Sight&) const = default;
};

struct StepShape {
  int rows = 0;
  int wanted = 0;
  // Products bring a row that might overflow float16 down to a root mean square of 1.
  bool guarded = false;
  std::array<PerKind<std::vector<Sight>>, 2> sights;  // By Index(RowSet).

  // Offsets in the block.
  size_t wanted_rows = 0;   // int32 [wanted]
  PerKind<size_t> written;  // int32 [rows]: the cache row of each.
  // Of each Input, Lookup and Angles in turn: float32 [rows, width], or else for angles that the
  // device works out, the positions as int32 [rows].
  std::vector<size_t> host_values;
  size_t block_bytes = 0;

  int RowsOf(RowSet set) const { return set == RowSet::kAll ? rows : wanted; }
  int Index(RowSet set) const { return set == RowSet::kWanted && wanted != rows ? 1 : 0; }

  // Of one program's shapes, whose offsets follow from the rest.
  bool operator==(const StepShape& other) const {
    const auto same_sights = [&](int set) {
      return sights[set].sliding == other.sights[set].sliding &&
             sights[set].global == other.sights[set].global;
    };
    return rows == other.rows && wanted == other.wanted && guarded == other.guarded &&
           same_sights(0) && same_sights(1);
  }
};

// In float32, like the reference, and in one operation where the host's angles take seven.
inline bool DeviceWorksOutAngles(const Rope& rope, bool exact) { return !exact && rope.axes == 1; }

}  // namespace culet::device
