// Products in float32 alone: for float32 weights, and for all weights at --precision exact.
#include "backend/cuda/kernels/product_block.h"
#include "backend/cuda/kernels/unpack.h"

namespace culet::cuda {

// Of every 16 columns a lane takes four, for its two rows of weights and all the block's rows.
CULET_KERNEL(FloatRows, ProductArguments, kProductThreads, 1) {
  const TileCoding coding = p.weights.coding;
  const auto multiply = [&](const BlockRows& rows, const char* const(&tiles)[1], int first, int end,
                            float(&sums)[1][1][4]) {
    const Matrix tile = {tiles[0], 1, p.weights.cols, p.weights.tile_bytes, coding};
    const char* inputs[kFewRows];
    CULET_UNROLL
    for (int row = 0; row < kFewRows; ++row) inputs[row] = p.in + rows.Input(row) * p.in_stride;
    float own[kFewRows][2] = {};
    const int last = Least(end * coding.PieceColumns(), tile.cols);
    for (int column = first * coding.PieceColumns() + Lane() % 4 * 4; column < last; column += 16) {
      const Float4 weights[2] = {ReadWeights(tile, Lane() / 4, column),
                                 ReadWeights(tile, Lane() / 4 + 8, column)};
      CULET_UNROLL
      for (int row = 0; row < kFewRows; ++row) {
        if (row >= rows.count()) continue;
        const auto x = At<Float4>(inputs[row], 4L * column);
        CULET_UNROLL
        for (int i = 0; i < 8; ++i) {
          const float value = column + i / 2 < last ? x.at[i / 2] : 0;
          own[row][i % 2] = Fma(weights[i % 2].at[i / 2], value, own[row][i % 2]);
        }
      }
    }
    CULET_UNROLL
    for (int i = 0; i < 2 * kFewRows; ++i) {
      const int row = i / 2;
      if (row >= rows.count()) continue;
      const float sum = SumOfLanes<4>(own[row][i % 2]);
      if (row / 2 == Lane() % 4) sums[0][0][i % 2 * 2 + row % 2] = sum;
    }
  };
  SplitAmongWarps<1, 1>(p, coding, 1, multiply);
}

}  // namespace culet::cuda
