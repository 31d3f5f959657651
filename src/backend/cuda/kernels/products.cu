// Products on the matrix units, with int8 activations against codes and bfloat16 against 16-bit
// floats. A family's three kernels add the same terms in the same order, so a row's bits do not
// depend on which of them it meets.
#include "backend/cuda/kernels/product_block.h"
#include "backend/cuda/kernels/unpack.h"

namespace culet::cuda {
namespace {

// A small integer that is added to these bits is added to kMagic, so a sum needs no conversion.
constexpr int kMagicBits = 0x4B400000;
constexpr float kMagic = 0x1.8p23F;

// A lane's share of 16 rows by one chunk.
struct WeightChunk {
  Word4 operands[2];
  Word4 remainders[2];    // Of float16 weights, what their bfloat16 parts leave out.
  GroupScales scales[4];  // By 16 columns; with groups of 32, only the even ones.
};

// A lane's share of 8 rows by one chunk.
struct InputChunk {
  Word4 operands;
  Float2 scales[2];  // [the lane's row of results][group]
};

CULET_DEVICE void SplitHalves(Word4& operand, Word4& remainder) {
  CULET_UNROLL
  for (int i = 0; i < 4; ++i) {
    const float low = HalfToFloat(operand.at[i]);
    const float high = HalfToFloat(operand.at[i] >> 16);
    operand.at[i] = PickBytes(BitsOf(low), BitsOf(high), 0x7632);
    remainder.at[i] =
        PackBf16(low - FloatOf(operand.at[i] << 16), high - FloatOf(operand.at[i] & 0xFFFF0000));
  }
}

CULET_DEVICE WeightChunk ReadWeightChunk(const TileCoding& coding, const char* piece, int index) {
  const char* chunk = piece + coding.HeaderBytes() + index * coding.ChunkBytes();
  const auto first = At<Word4>(chunk, 16L * Lane());
  WeightChunk w;
  if (!coding.coded() || coding.bits == 8) {
    w.operands[0] = first;
    w.operands[1] = At<Word4>(chunk, kPlaneBytes + 16L * Lane());
  } else {
    CULET_UNROLL
    for (int i = 0; i < 8; ++i) {
      w.operands[i / 4].at[i % 4] =
          UnpackCodes(coding, first.at[i / 4 * 2 + i % 2],
                      ReadLowBits(coding, chunk, Lane(), i / 4), i / 4, i % 4);
    }
  }
  if (coding.element == Element::kF16) {
    SplitHalves(w.operands[0], w.remainders[0]);
    SplitHalves(w.operands[1], w.remainders[1]);
  }
  if (!coding.coded()) return w;
  CULET_UNROLL
  for (int part = 0; part < 4; ++part) {
    if (part % 2 != 0 && coding.group == 32) continue;
    GroupScales& scales = w.scales[part];
    scales = ReadScales(coding, piece, Lane() / 4, 64 * index + 16 * part);
    if (!coding.has_offsets) continue;
    CULET_UNROLL
    for (int i = 0; i < 2; ++i) {
      scales.offset.at[i] =
          Fma(static_cast<float>(coding.lift), scales.scale.at[i], scales.offset.at[i]) *
          static_cast<float>(coding.Magnification());
    }
  }
  return w;
}

// The sums of one group of codes, each times its row's scale.
CULET_DEVICE Float4 ScaledDots(const TileCoding& coding, const Word4& a, const InputChunk& in,
                               int part) {
  int dots[4];
  if (coding.group == 32) {
    ByteProduct(dots, a, in.operands.at[part], in.operands.at[part + 1], kMagicBits);
  } else {
    ShortByteProduct(dots, a.at[part % 2 * 2], a.at[part % 2 * 2 + 1], in.operands.at[part],
                     kMagicBits);
  }
  Float4 scaled;
  CULET_UNROLL
  for (int i = 0; i < 4; ++i) {
    const float scale = in.scales[i % 2].at[part / 2];
    scaled.at[i] = Fma(FloatOf(dots[i]), scale, -kMagic * scale);
  }
  return scaled;
}

template <int kTiles, int kGroups>
CULET_DEVICE void AddChunk(const TileCoding& coding, const WeightChunk (&weights)[kTiles],
                           const InputChunk& in, int group, float (&sums)[kTiles][kGroups][4]) {
  CULET_UNROLL
  for (int part = 0; part < 4; ++part) {
    if (part % 2 != 0 && coding.group == 32) continue;
    // Offsets multiply the sum of the inputs, which is their product with a matrix of ones.
    constexpr Word4 kOnes = {{kEveryByte, kEveryByte, kEveryByte, kEveryByte}};
    const Float4 inputs = coding.has_offsets ? ScaledDots(coding, kOnes, in, part) : Float4{};
    CULET_UNROLL
    for (int tile = 0; tile < kTiles; ++tile) {
      const WeightChunk& w = weights[tile];
      float(&own)[4] = sums[tile][group];
      if (!coding.coded()) {
        const Word* b = &in.operands.at[part];
        Bf16Product(own, w.operands[part / 2], b[0], b[1]);
        if (coding.element == Element::kF16) Bf16Product(own, w.remainders[part / 2], b[0], b[1]);
        continue;
      }
      const Float4 dots = ScaledDots(coding, w.operands[part / 2], in, part);
      CULET_UNROLL
      for (int i = 0; i < 4; ++i) {
        own[i] = Fma(dots.at[i], w.scales[part].scale.at[i / 2], own[i]);
        if (coding.has_offsets) {
          own[i] = Fma(inputs.at[i % 2], w.scales[part].offset.at[i / 2], own[i]);
        }
      }
    }
  }
}

// read_input(group, chunk) gives the piece's activations.
template <typename KernelFamily, int kTiles, int kGroups, typename ReadInput>
CULET_DEVICE void AddPiece(const TileCoding& coding, const char* const (&tiles)[kTiles], int offset,
                           const ReadInput& read_input, float (&sums)[kTiles][kGroups][4]) {
  // Unrolled, the chunks' loads are under way together, as far as there are registers for them. A
  // coding that is not known when compiling takes many.
  constexpr bool kIsKnown = KernelFamily::Of({.bits = 1}).bits != 1;
  [[maybe_unused]] constexpr int kTogether = !kIsKnown ? 1 : kGroups == 1 ? kPieceChunks : 1;
  CULET_UNROLL_BY(kTogether)
  for (int chunk = 0; chunk < kPieceChunks; ++chunk) {
    WeightChunk weights[kTiles];
    CULET_UNROLL
    for (int tile = 0; tile < kTiles; ++tile) {
      const void* piece = __builtin_assume_aligned(tiles[tile] + offset, 16);
      weights[tile] = ReadWeightChunk(coding, static_cast<const char*>(piece), chunk);
    }
    CULET_UNROLL
    for (int group = 0; group < kGroups; ++group) {
      AddChunk(coding, weights, read_input(group, chunk), group, sums);
    }
  }
}

CULET_DEVICE float UnitOf(const TileCoding& coding) {
  return 1 / static_cast<float>(coding.Magnification());
}

template <int kTiles>
CULET_DEVICE void ExpectPiece(const Matrix& matrix, const TileCoding& coding,
                              const char* const (&tiles)[kTiles], int piece) {
  const int at = piece * coding.PieceBytes() + 128 * Lane();
  if (128 * Lane() >= coding.PieceBytes() || at >= matrix.tile_bytes) return;
  CULET_UNROLL
  for (const char* tile : tiles) Prefetch(tile + at);
}

// Weights go straight to registers, since no other warp wants them.
template <typename KernelFamily, int kTiles, int kGroups>
CULET_DEVICE void MultiplyFew(const ProductArguments& p) {
  const TileCoding coding = KernelFamily::Of(p.weights.coding);
  const auto multiply = [&](const BlockRows& rows, const char* const(&tiles)[kTiles], int first,
                            int end, float(&sums)[kTiles][kGroups][4]) {
    const auto place_of = [&](int row) { return static_cast<Word>(rows.Input(row) * p.in_stride); };
    Word codes[kGroups];
    Word scales[kGroups][2];
    CULET_UNROLL
    for (int group = 0; group < kGroups; ++group) {
      codes[group] = place_of(8 * group + Lane() / 4) + Lane() % 4 * 16;
      scales[group][0] = place_of(8 * group + Lane() % 4 * 2) + 256;
      scales[group][1] = place_of(8 * group + Lane() % 4 * 2 + 1) + 256;
    }
    for (int piece = first; piece < end; ++piece) {
      if (kGroups > 1) ExpectPiece(p.weights, coding, tiles, piece + 1);
      const char* inputs = p.in + piece * InputPieceBytes(coding);
      const auto read_input = [&](int group, int chunk) {
        InputChunk in = {At<Word4>(inputs + codes[group], 64 * chunk), {}};
        if (coding.coded()) {
          in.scales[0] = At<Float2>(inputs + scales[group][0], 8 * chunk);
          in.scales[1] = At<Float2>(inputs + scales[group][1], 8 * chunk);
        }
        return in;
      };
      AddPiece<KernelFamily>(coding, tiles, piece * coding.PieceBytes(), read_input, sums);
    }
  };
  SplitAmongWarps<kTiles, kGroups>(p, coding, UnitOf(coding), multiply);
}

// In a stage, the pieces of the block's tiles are followed by its rows' operands, as
// [chunk][row][64 bytes], and by their scales, as [half of the piece][row][16 bytes]. So no two
// lanes that read together meet in a bank.
template <int kBlockTiles>
CULET_DEVICE void RequestStage(const ProductArguments& p, const TileCoding& coding,
                               const BlockRows& rows, int piece, char* stage) {
  constexpr int kTileLanes = kProductThreads / kBlockTiles;
  const int tile = ThreadIndex() / kTileLanes;
  const char* from = TileOf(p.weights, 0, BlockY() * kBlockTiles + tile) +
                     static_cast<long>(piece) * coding.PieceBytes();
  for (int at = ThreadIndex() % kTileLanes * 16; at < coding.PieceBytes(); at += 16 * kTileLanes) {
    Copy16(stage + tile * coding.PieceBytes() + at, from + at);
  }
  char* inputs = stage + kBlockTiles * coding.PieceBytes();
  const int row = ThreadIndex() / 4;
  const int quarter = ThreadIndex() % 4;
  const char* own = p.in + rows.Input(row) * p.in_stride + piece * InputPieceBytes(coding);
  CULET_UNROLL
  for (int chunk = 0; chunk < kPieceChunks; ++chunk) {
    Copy16(inputs + (chunk * kManyRows + row) * 64 + 16 * quarter, own + 64 * chunk + 16 * quarter);
  }
  if (coding.coded() && quarter < 2) {
    Copy16(inputs + kManyRows * 256 + (quarter * kManyRows + row) * 16, own + 256 + 16 * quarter);
  }
  CommitCopies();
}

// The grid is [blocks of rows, blocks of tiles], so that blocks which run together share weights.
// Warps stand four along the tiles and two along the rows.
template <typename KernelFamily>
CULET_DEVICE void MultiplyMany(const ProductArguments& p) {
  constexpr int kBlockTiles = kManyRowsTiles<KernelFamily>;
  constexpr int kTiles = kBlockTiles / 4;
  constexpr int kGroups = kManyRows / 16;
  const TileCoding coding = KernelFamily::Of(p.weights.coding);
  const int pieces =
      BlockY() * kBlockTiles < p.weights.tiles ? PartsOf(p.weights.cols, coding.PieceColumns()) : 0;
  const int length = SegmentPieces(pieces);
  const int stage_bytes = StageBytes(coding, kBlockTiles);
  const int first_tile = Warp() % 4 * kTiles;
  const int first_row = Warp() / 4 * 8 * kGroups;
  LetNextStart();
  WaitForPrevious();
  const BlockRows rows(p, BlockX(), kManyRows);
  if (pieces > 0) RequestStage<kBlockTiles>(p, coding, rows, 0, SharedBytes());

  float totals[kTiles][kGroups][4] = {};
  for (int first = 0; first < pieces; first += length) {
    float sums[kTiles][kGroups][4] = {};
    for (int piece = first; piece < Least(first + length, pieces); ++piece) {
      AwaitCopies<0>();
      SyncBlock();
      const char* stage = SharedBytes() + piece % 2 * stage_bytes;
      if (piece + 1 < pieces) {
        RequestStage<kBlockTiles>(p, coding, rows, piece + 1,
                                  SharedBytes() + (piece + 1) % 2 * stage_bytes);
      }
      const char* tiles[kTiles];
      CULET_UNROLL
      for (int i = 0; i < kTiles; ++i) tiles[i] = stage + (first_tile + i) * coding.PieceBytes();
      const char* inputs = stage + kBlockTiles * coding.PieceBytes();
      const auto read_input = [&](int group, int chunk) {
        const int row = first_row + 8 * group;
        InputChunk in = {At<Word4>(inputs, (chunk * kManyRows + row) * 64 + 16 * Lane()), {}};
        if (coding.coded()) {
          const int at = kManyRows * 256 + (chunk / 2 * kManyRows + row + Lane() % 4 * 2) * 16;
          in.scales[0] = At<Float2>(inputs, at + chunk % 2 * 8);
          in.scales[1] = At<Float2>(inputs, at + chunk % 2 * 8 + 16);
        }
        return in;
      };
      AddPiece<KernelFamily>(coding, tiles, 0, read_input, sums);
    }
    CULET_UNROLL
    for (int i = 0; i < kTiles * kGroups * 4; ++i) {
      totals[i / 4 / kGroups][i / 4 % kGroups][i % 4] +=
          sums[i / 4 / kGroups][i / 4 % kGroups][i % 4];
    }
  }

  SyncBlock();
  auto* results = reinterpret_cast<float*>(SharedBytes());
  constexpr int kStride = SumStride(kBlockTiles);
  CULET_UNROLL
  for (int i = 0; i < kTiles * kGroups; ++i) {
    SpreadSums(
        totals[i / kGroups][i % kGroups],
        results + (first_row + i % kGroups * 8) * kStride + (first_tile + i / kGroups) * kTileRows,
        kStride);
  }
  SyncBlock();
  FinishBlock(p, rows, BlockY(), results, 1, kManyRows, kStride, UnitOf(coding));
}

}  // namespace

#define CULET_PRODUCT_KERNELS(name)                                            \
  CULET_KERNEL(FewRows##name, ProductArguments, kProductThreads, 2) {          \
    MultiplyFew<family::name, 1, kFewRows / 8>(p);                             \
  }                                                                            \
  CULET_KERNEL(SomeRows##name, ProductArguments, kProductThreads, 1) {         \
    MultiplyFew<family::name, kSomeRowsTiles<family::name>, kSomeRows / 8>(p); \
  }                                                                            \
  CULET_KERNEL(ManyRows##name, ProductArguments, kProductThreads, 1) {         \
    MultiplyMany<family::name>(p);                                             \
  }

// Each family is a module of its own, so that the driver compiles only those that a model has.
#ifdef CULET_FAMILY
#define CULET_EXPANDED(name) CULET_PRODUCT_KERNELS(name)
CULET_EXPANDED(CULET_FAMILY)
#else
CULET_PRODUCT_FAMILIES(CULET_PRODUCT_KERNELS)
#endif

}  // namespace culet::cuda
