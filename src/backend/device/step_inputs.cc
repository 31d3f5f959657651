#include "backend/device/step_inputs.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "backend/device/device_pages.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace culet::device {
namespace {

constexpr size_t kAlignment = 256;  // The most that a device asks of an operand's address.
constexpr int kStreamHeight = 16;   // Sequences with no more rows than this attend together.
constexpr int kRowsWorthThreads = 16;
constexpr uint16_t kMinusInfinity = 0xFC00;

// The rows of a step that are in one set.
struct RowsOf {
  const Step& step;
  bool wanted;

  int size() const { return static_cast<int>(wanted ? step.wanted.size() : step.rows.size()); }
  const StepRow& operator[](int i) const { return step.rows[wanted ? step.wanted[i] : i]; }

  // The end of the sequence that row `first` is in, or else `limit`.
  int SequenceEnd(int first, int limit) const {
    int end = first + 1;
    while (end < limit && (*this)[end].sequence == (*this)[first].sequence) ++end;
    return end;
  }

  Interval Seen(KvKind kind, int first, int end) const {
    Interval all = (*this)[first].visible[kind];
    for (int i = first + 1; i < end; ++i) {
      all.begin = std::min(all.begin, (*this)[i].visible[kind].begin);
      all.end = std::max(all.end, (*this)[i].visible[kind].end);
    }
    return all;
  }

  int Positions(KvKind kind, int first, int end) const {
    const Interval seen = Seen(kind, first, end);
    return PaddedPositions(seen.end - seen.begin);
  }
};

// A device takes these numbers as indices, and aborts or reads wildly if one is wrong.
void RequireWellFormed(const Step& step) {
  for (const int row : step.wanted) {
    if (row < 0 || row >= std::ssize(step.rows)) {
      Fail("a step of {} rows cannot want row {}", step.rows.size(), row);
    }
  }
}

// Adds one sequence's rows to a sight of others', unless that makes it too large or too wasteful.
bool Join(Sight& sight, const Sight& next, const SightLimits& limits) {
  const int height = std::max(sight.height, next.height);
  const int positions = std::max(sight.positions, next.positions);
  const int64_t gathered = int64_t{sight.sequences + 1} * positions;
  if (height > kStreamHeight || gathered * height > limits.cells ||
      (limits.gathered > 0 && gathered > limits.gathered)) {
    return false;
  }
  sight = {sight.first_row, sight.rows + next.rows, sight.sequences + 1, height, positions};
  return true;
}

std::vector<Sight> SightsOf(const RowsOf& rows, KvKind kind, const SightLimits& limits) {
  std::vector<Sight> sights;
  for (int first = 0, end = 0; first < rows.size(); first = end) {
    end = rows.SequenceEnd(first, rows.size());
    const int64_t tallest = std::max<int64_t>(limits.cells / rows.Positions(kind, first, end), 1);
    for (int top = first, bottom = 0; top < end; top = bottom) {
      bottom = static_cast<int>(std::min<int64_t>(top + tallest, end));
      const Sight next = {top, bottom - top, 1, bottom - top, rows.Positions(kind, top, bottom)};
      if (top > first || sights.empty() || !Join(sights.back(), next, limits)) {
        sights.push_back(next);
      }
    }
  }
  return sights;
}

template <typename T>
T* At(std::byte* block, size_t offset) {
  return reinterpret_cast<T*>(block + offset);
}

// Writes the cache row of each position in the interval.
void ListCacheRows(const Step& step, int sequence, KvKind kind, Interval positions, int capacity,
                   int32_t* out) {
  const PageTable table = step.page_tables.at(sequence)[kind];
  for (int position = positions.begin; position < positions.end;) {
    const int index = position / kPagePositions;
    const PageId page = index >= 0 && index < std::ssize(table) ? table[index] : kNoPage;
    if (page < 0 || page >= capacity) {
      Fail("position {} is on page {}, but should be on one from 0 to {}", position, page,
           capacity - 1);
    }
    const int end = std::min(positions.end, (index + 1) * kPagePositions);
    for (; position < end; ++position) *out++ = (page - index) * kPagePositions + position;
  }
}

void FillSight(const RowsOf& rows, KvKind kind, const Sight& sight, int capacity,
               std::byte* block) {
  auto* cache_rows = At<int32_t>(block, sight.cache_rows);
  auto* mask = At<uint16_t>(block, sight.mask);
  const int limit = sight.first_row + sight.rows;
  for (int first = sight.first_row, end = 0, query = 0; first < limit; first = end) {
    end = rows.SequenceEnd(first, limit);
    const Interval seen = rows.Seen(kind, first, end);
    ListCacheRows(rows.step, rows[first].sequence, kind, seen, capacity, cache_rows);
    std::fill(cache_rows + (seen.end - seen.begin), cache_rows + sight.positions,
              RowOfZeros(capacity));
    cache_rows += sight.positions;
    for (int i = 0; i < sight.height; ++i, ++query, mask += sight.positions) {
      const int row = std::min(first + i, end - 1);
      const Interval visible = rows[row].visible[kind];
      std::fill(mask, mask + (visible.begin - seen.begin), kMinusInfinity);
      std::memset(mask + (visible.begin - seen.begin), 0,
                  sizeof(*mask) * (visible.end - visible.begin));
      std::fill(mask + (visible.end - seen.begin), mask + sight.positions, kMinusInfinity);
      if (!sight.ragged()) continue;
      At<int32_t>(block, sight.spread)[query] = row;
      if (row == first + i) At<int32_t>(block, sight.collect)[row - sight.first_row] = query;
    }
  }
}

}  // namespace

int PaddedPositions(int positions) {
  const auto eighth = static_cast<int>(std::bit_floor(static_cast<unsigned>(positions)) / 8);
  return RoundUp(std::max(positions, 1), std::max(256, eighth));
}

StepInputs::StepInputs(const Program& program, PerKind<SightLimits> limits, bool exact)
    : limits_(limits) {
  for (const Operation& operation : program.operations) {
    if (const auto* input = std::get_if<op::Input>(&operation)) {
      host_values_.push_back({&operation, program.shape(input->out)});
    } else if (const auto* lookup = std::get_if<op::Lookup>(&operation)) {
      host_values_.push_back({&operation, program.shape(lookup->out)});
    } else if (const auto* angles = std::get_if<op::Angles>(&operation)) {
      host_values_.push_back({&operation, program.shape(angles->out),
                              DeviceWorksOutAngles(angles->rope, exact),
                              Frequencies(angles->rope)});
    } else if (const auto* store = std::get_if<op::StoreKv>(&operation)) {
      stores_[program.kv[store->kv.slot].kind] = true;
    } else if (const auto* attention = std::get_if<op::Attention>(&operation)) {
      const bool wanted = program.shape(attention->q).rows == RowSet::kWanted;
      attends_[wanted ? 1 : 0][program.kv[attention->kv.slot].kind] = true;
    }
  }
}

StepShape StepInputs::ShapeOf(const Step& step) const {
  RequireWellFormed(step);
  StepShape shape = {.rows = static_cast<int>(step.rows.size()),
                     .wanted = static_cast<int>(step.wanted.size())};
  const auto take = [&shape](size_t bytes) {
    return std::exchange(shape.block_bytes, shape.block_bytes + RoundUp(bytes, kAlignment));
  };
  shape.wanted_rows = take(sizeof(int32_t) * std::max(shape.wanted, 1));
  for (const HostValue& value : host_values_) {
    const size_t width = value.is_positions ? 1 : value.shape.width;
    shape.host_values.push_back(take(sizeof(float) * width * shape.RowsOf(value.shape.rows)));
  }
  for (const KvKind kind : kKvKinds) {
    if (stores_[kind]) shape.written[kind] = take(sizeof(int32_t) * shape.rows);
    for (const RowSet set : {RowSet::kAll, RowSet::kWanted}) {
      std::vector<Sight>& sights = shape.sights[shape.Index(set)][kind];
      if (!attends_[set == RowSet::kWanted ? 1 : 0][kind] || !sights.empty()) continue;
      sights = SightsOf({step, set == RowSet::kWanted}, kind, limits_[kind]);
      for (Sight& sight : sights) {
        const size_t listed = static_cast<size_t>(sight.sequences) * sight.positions;
        sight.cache_rows = take(sizeof(int32_t) * listed);
        sight.mask = take(sizeof(uint16_t) * listed * sight.height);
        if (!sight.ragged()) continue;
        sight.spread = take(sizeof(int32_t) * sight.sequences * sight.height);
        sight.collect = take(sizeof(int32_t) * sight.rows);
      }
    }
  }
  return shape;
}

void StepInputs::FillPlaces(const Step& step, const StepShape& shape, PerKind<int> capacity,
                            std::byte* block) const {
  std::ranges::copy(step.wanted, At<int32_t>(block, shape.wanted_rows));
  for (const KvKind kind : kKvKinds) {
    for (int i = 0; stores_[kind] && i < shape.rows; ++i) {
      const StepRow& row = step.rows[i];
      ListCacheRows(step, row.sequence, kind, {row.position, row.position + 1}, capacity[kind],
                    At<int32_t>(block, shape.written[kind]) + i);
    }
    for (const int set : {0, 1}) {
      for (const Sight& sight : shape.sights[set][kind]) {
        FillSight({step, set == 1}, kind, sight, capacity[kind], block);
      }
    }
  }
}

void StepInputs::FillValues(const Step& step, const StepShape& shape, ThreadPool& pool,
                            std::byte* block) const {
  for (const HostValue& value : host_values_) {
    const auto* input = std::get_if<op::Input>(value.operation);
    const size_t floats = static_cast<size_t>(value.shape.width) * shape.RowsOf(value.shape.rows);
    if (input == nullptr || floats == 0) continue;
    if (input->index >= std::ssize(step.inputs) || step.inputs[input->index].size() < floats) {
      Fail("input {} of a step should have {} numbers", input->index, floats);
    }
  }
  for (const HostValue& value : host_values_) ExpectLookup(*value.operation, step);
  const auto fill_row = [&](int i, int /*thread*/) {
    for (size_t n = 0; n < host_values_.size(); ++n) {
      const HostValue& value = host_values_[n];
      const RowsOf rows{step, value.shape.rows == RowSet::kWanted};
      if (i >= rows.size()) continue;
      if (value.is_positions) {
        At<int32_t>(block, shape.host_values[n])[i] = rows[i].position;
        continue;
      }
      const size_t width = value.shape.width;
      float* out = At<float>(block, shape.host_values[n]) + i * width;
      if (const auto* lookup = std::get_if<op::Lookup>(value.operation)) {
        LookUpRow(*lookup, rows[i], value.shape.width, out);
      } else if (const auto* angles = std::get_if<op::Angles>(value.operation)) {
        ComputeAngles(value.frequencies, angles->rope.axes, rows[i], out);
      } else if (const auto* input = std::get_if<op::Input>(value.operation)) {
        std::copy_n(&step.inputs[input->index][i * width], width, out);
      }
    }
  };
  if (shape.rows >= kRowsWorthThreads) return pool.Run(shape.rows, fill_row);
  for (int i = 0; i < shape.rows; ++i) fill_row(i, 0);
}

}  // namespace culet::device
