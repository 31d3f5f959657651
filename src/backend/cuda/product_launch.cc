#include "backend/cuda/product_launch.h"

#include <algorithm>

namespace culet::cuda {
namespace {

struct KernelFamily {
  TileCoding (*coding_of)(const TileCoding&);
  const char* module;
  const char* few_rows;
  const char* some_rows;
  const char* many_rows;
  int some_rows_tiles;
  int many_rows_tiles;
};

#define CULET_FAMILY_OF(name)                                                     \
  KernelFamily{[](const TileCoding& coding) { return family::name::Of(coding); }, \
               #name,                                                             \
               "FewRows" #name,                                                   \
               "SomeRows" #name,                                                  \
               "ManyRows" #name,                                                  \
               kSomeRowsTiles<family::name>,                                      \
               kManyRowsTiles<family::name>},
constexpr KernelFamily kFamilies[] = {CULET_PRODUCT_FAMILIES(CULET_FAMILY_OF)};
#undef CULET_FAMILY_OF

// The last two take any codes.
const KernelFamily& FamilyOf(const TileCoding& coding) {
  return *std::ranges::find_if(
      kFamilies, [&](const KernelFamily& family) { return family.coding_of(coding) == coding; });
}

// A form that is filled up with zeros needs blocks to write those too.
int BlocksAlongTiles(const ProductArguments& p) {
  const bool is_padded = p.out.bytes != nullptr || p.out.bf16 != nullptr;
  const int columns = p.block_tiles * kTileRows / (p.ending == Ending::kGated ? 2 : 1);
  return PartsOf(is_padded ? PaddedColumns(p.out.width) : p.out.width, columns);
}

}  // namespace

KernelName ProductKernel(const TileCoding& coding, bool in_floats) {
  if (in_floats) return {"float_products", "FloatRows"};
  return {FamilyOf(coding).module, FamilyOf(coding).few_rows};
}

Grouping::Grouping(int slots, int experts, bool in_floats)
    : rows(in_floats || slots <= experts * kFewRows / 2 ? kFewRows : kSomeRows),
      groups(std::min(slots, experts + slots / rows)) {}

Launch ProductLaunch(ProductArguments arguments, bool in_floats, const Grouping* grouping,
                     int processors) {
  ProductArguments& p = arguments;
  const TileCoding& coding = p.weights.coding;
  KernelName kernel = ProductKernel(coding, in_floats);
  if (!in_floats && grouping == nullptr && p.rows > kSomeRows) {
    const KernelFamily& family = FamilyOf(coding);
    p.block_tiles = family.many_rows_tiles;
    const int across = PartsOf(p.rows, kManyRows);
    // Its blocks are large, so a short matrix would leave most of the GPU idle.
    if (p.rows > 3 * kSomeRows || 2 * across * BlocksAlongTiles(p) >= processors) {
      return {{family.module, family.many_rows},     across, BlocksAlongTiles(p), kProductThreads,
              2 * StageBytes(coding, p.block_tiles), p};
    }
  }
  const bool is_few = in_floats || (grouping != nullptr ? grouping->rows : p.rows) <= kFewRows;
  if (!is_few) kernel.name = FamilyOf(coding).some_rows;
  const int block_rows = is_few ? kFewRows : kSomeRows;
  const int warp_tiles = is_few ? 1 : FamilyOf(coding).some_rows_tiles;
  const int across = grouping != nullptr ? grouping->groups : PartsOf(p.rows, block_rows);
  const int segments = PartsOf(PiecesOf(p.weights), SegmentPieces(PiecesOf(p.weights)));
  // A gate's results are quantised in groups of 32. Beyond that, blocks grow while there are many.
  const int least = p.ending == Ending::kGated ? 4 : p.ending == Ending::kGatedByRows ? 2 : 1;
  p.block_tiles = std::max(least, warp_tiles);
  while (p.block_tiles < kMostSplitTiles && across * BlocksAlongTiles(p) >= 8 * processors)
    p.block_tiles *= 2;
  const int warps = std::min(p.block_tiles / warp_tiles * segments, kProductThreads / kWarpLanes);
  return {kernel,
          BlocksAlongTiles(p),
          across,
          warps * kWarpLanes,
          segments * block_rows * SumStride(kMostSplitTiles) * static_cast<int>(sizeof(float)),
          p};
}

}  // namespace culet::cuda
