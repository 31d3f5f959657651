// How weights, activations and KV pages lie in a GPU's memory. The host and the kernels both read
// this, so it uses no library.
#pragma once

namespace culet::cuda {

inline constexpr int kWarpLanes = 32;

constexpr int PartsOf(int count, int size) { return (count + size - 1) / size; }

// ---- Weights. A matrix is a list of tiles of 16 rows, and a tile a list of pieces. A piece is a
// header of scales and then four chunks, in which each lane finds its share of the matrix
// instruction's operand as whole 16-byte words. A tile's last piece may lack chunks.

inline constexpr int kTileRows = 16;
inline constexpr int kPieceChunks = 4;
inline constexpr int kCodedPieceColumns = 256;
inline constexpr int kPlaneBytes = 16 * kWarpLanes;
// Kernels read the chunks that a piece lacks all the same, against activations that are 0. So this
// many zeros follow a matrix.
inline constexpr int kMatrixSlack = 6 * kPlaneBytes;

enum class Element : unsigned char { kCodes, kBf16, kF16, kF32 };

constexpr int BytesOf(Element element) { return element == Element::kF32 ? 4 : 2; }

// As in tensor/codes.h, but a code is stored signed, in the top bits of the byte that it unpacks
// to. The header holds scales, offsets, scale multipliers and offset multipliers, those that there
// are, each as [row % 8][place in the piece][row / 8].
struct TileCoding {
  Element element = Element::kCodes;
  Element scale = Element::kF16;
  bool has_offsets = false;
  bool has_multipliers = false;
  bool has_table = false;
  int bits = 0;  // As stored: 4, 5, 6 or 8.
  int group = 32;
  int span = 32;
  int lift = 0;  // A level is the stored code plus this.
  unsigned table[4] = {};

  bool operator==(const TileCoding&) const = default;

  constexpr bool coded() const { return element == Element::kCodes; }
  constexpr int ChunkColumns() const { return coded() ? 64 : 64 / BytesOf(element); }
  constexpr int PieceColumns() const { return kPieceChunks * ChunkColumns(); }
  // Codes of 5 and 6 bits keep their lowest in a plane after the nibbles.
  constexpr int ChunkBytes() const { return coded() ? 128 * bits : 2 * kPlaneBytes; }
  constexpr int ScaleBytes() const {
    return kTileRows * kCodedPieceColumns / span * BytesOf(scale);
  }
  constexpr int MultiplierBytes() const {
    return has_multipliers ? kTileRows * kCodedPieceColumns / group : 0;
  }
  constexpr int MultipliersAt() const { return ScaleBytes() * (has_offsets ? 2 : 1); }
  constexpr int HeaderBytes() const {
    return coded() ? MultipliersAt() + MultiplierBytes() * (has_offsets ? 2 : 1) : 0;
  }
  constexpr int PieceBytes() const { return HeaderBytes() + kPieceChunks * ChunkBytes(); }
  constexpr int TileBytes(int cols) const {
    return PartsOf(cols, PieceColumns()) * HeaderBytes() +
           PartsOf(cols, ChunkColumns()) * ChunkBytes();
  }
  // An unpacked byte is the stored code times this.
  constexpr int Magnification() const { return coded() && !has_table ? 1 << (8 - bits) : 1; }
};

struct Matrix {
  const char* data = nullptr;
  int tiles = 0;
  int cols = 0;
  int tile_bytes = 0;
  TileCoding coding;
};

// ---- Activations, a row after a row. A product reads the form that suits its weights.

// 256 int8 codes, in the order of ByteCodeAt(), and then a float scale for every 32.
inline constexpr int kBytePiece = 288;

// Rows of both forms are filled up with zeros to a multiple of 256 columns.
constexpr int PaddedColumns(int width) { return PartsOf(width, 256) * 256; }
constexpr int ByteRowBytes(int width) { return PartsOf(width, 256) * kBytePiece; }
constexpr int Bf16RowBytes(int width) { return 2 * PaddedColumns(width); }
// In floats. What lies past a row's end is undefined.
constexpr int FloatStride(int width) { return PartsOf(width, 8) * 8; }

// A lane's 16 bytes of a chunk are its operands for two groups.
constexpr int ByteCodeAt(int column) {
  return column / 256 * kBytePiece + column % 256 / 64 * 64 + column % 16 / 4 * 16 +
         column % 64 / 16 * 4 + column % 4;
}
constexpr int ByteScaleAt(int column) {
  return column / 256 * kBytePiece + 256 + column % 256 / 32 * 4;
}

// Where a value is to be written. A form that nothing reads is null.
struct Forms {
  float* floats = nullptr;
  char* bytes = nullptr;
  char* bf16 = nullptr;
  int width = 0;
};

// ---- KV pages. A head is a list of bands, each [64 positions][32 channels] of float16, or of
// float32 when exact: first the values, then the keys. If the values can stand in for most channels
// of the keys, only the keys' turned channels follow, and a score is taken over all the bands.

inline constexpr int kPageSlots = 64;
inline constexpr int kBandChannels = 32;
inline constexpr int kBandNumbers = kPageSlots * kBandChannels;
// A float16 head ends with a number for each position, which is added to its scores: NaN if its
// values were not finite, and else 0. They are then stored as zeros, since rows that do not see
// them multiply them too.
inline constexpr int kFlawBytes = 2 * kPageSlots;
inline constexpr int kMaxHeadChannels = 512;

// Pages are summed in runs, which their place in the sequence alone decides, and then the runs are.
// Global runs double in length after every 64, so that the longest context has some 300.
constexpr int EndOfRun(int page, bool sliding) {
  int first = 0;
  int length = 2;
  while (!sliding && page >= first + 64 * length) {
    first += 64 * length;
    length *= 2;
  }
  return page - (page - first) % length + length;
}

}  // namespace culet::cuda
