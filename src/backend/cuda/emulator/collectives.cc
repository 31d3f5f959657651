#include "backend/cuda/emulator/collectives.h"

#include <cstring>
#include <utility>

namespace culet::cuda::emulator {
namespace {

// A row of a result.
using Words [[gnu::vector_size(32)]] = unsigned;
using Ints [[gnu::vector_size(32)]] = int;
using Floats [[gnu::vector_size(32)]] = float;

Words LoadWords(const unsigned* at) {
  Words words;
  std::memcpy(&words, at, sizeof words);
  return words;
}

Floats AsFloats(Words bits) { return __builtin_bit_cast(Floats, bits); }
Words AsWords(Floats values) { return __builtin_bit_cast(Words, values); }
Floats Converted(Words words) {
  return __builtin_convertvector(__builtin_bit_cast(Ints, words), Floats);
}

// A float holds any sum of 32 products of bytes exactly.
struct PackedBytes {
  static constexpr int kPerWord = 4;
  static Floats Element(Words words, int i) {
    return __builtin_convertvector(__builtin_bit_cast(Ints, words << (24 - 8 * i)) >> 24, Floats);
  }
  static Words Add(Words addends, Floats dots) {
    return addends + __builtin_bit_cast(Words, __builtin_convertvector(dots, Ints));
  }
};

struct FloatSums {
  static constexpr int kPerWord = 2;
  static Words Add(Words addends, Floats dots) { return AsWords(AsFloats(addends) + dots); }
};

struct Halves : FloatSums {
  static Floats Element(Words words, int i) {
    const Words bits = words >> 16 * i, magnitude = bits & 0x7FFF;
    const Words normal = (magnitude << 13) + (112 << 23);
    const Words large = magnitude >= 0x7C00 ? normal | 0x7F800000 : normal;
    const Words value = magnitude < 0x400 ? AsWords(Converted(magnitude) * 0x1p-24F) : large;
    return AsFloats(value | (bits & 0x8000) << 16);
  }
};

struct Bf16s : FloatSums {
  static Floats Element(Words words, int i) { return AsFloats(words >> 16 * i << 16); }
};

// `kRegisters` is how many words of B a lane holds.
template <class Format, int kRegisters>
void MultiplyMatrices(Warp& warp, bool wrongly) {
  constexpr int kPerWord = Format::kPerWord;
  for (int half = 0; half < 2; ++half) {  // Rows 0 to 7, and then 8 to 15.
    Floats dots[8] = {};
    for (int r = 0; r < kRegisters; ++r) {
      float a[kPerWord][kLanes];
      for (int i = 0; i < kPerWord; ++i) {
        for (int lane = 0; lane < kLanes; lane += 8) {
          const Floats values = Format::Element(LoadWords(&warp.a[2 * r + half][lane]), i);
          std::memcpy(&a[i][lane], &values, sizeof values);
        }
      }
      for (int t = 0; t < 4; ++t) {
        for (int i = 0; i < kPerWord; ++i) {
          const Floats b = Format::Element(LoadWords(warp.b[r][t]), i);
#pragma GCC unroll 8
          for (int g = 0; g < 8; ++g) dots[g] += a[i][4 * g + t] * b;
        }
      }
    }
#pragma GCC unroll 8
    for (int g = 0; g < 8; ++g) {
      const int row = 8 * half + g;
      const Words sums = Format::Add(LoadWords(warp.addends[row]), dots[g]);
      std::memcpy(&warp.results[8 * row], &sums, sizeof sums);
    }
  }
  // As if the layout had been misread: the results stay finite and of the usual size.
  for (int i = 0; wrongly && i < 8 * 8; ++i) std::swap(warp.results[i], warp.results[8 * 8 + i]);
}

void Shuffle(Warp& warp) {
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    warp.results[lane] = warp.a[0][(lane ^ warp.a[1][lane]) % kLanes];
  }
}

void Transpose(Warp& warp) {
  unsigned short from[8][8], to[8][8];
  std::memcpy(from, warp.a[0], sizeof from);
  for (int row = 0; row < 8; ++row) {
    for (int column = 0; column < 8; ++column) to[row][column] = from[column][row];
  }
  std::memcpy(warp.results, to, sizeof to);
}

}  // namespace

void Complete(Stop stop, Warp& warp, bool multiply_wrongly) {
  switch (stop) {
    case Stop::kShuffleXor:
      return Shuffle(warp);
    case Stop::kTransposed:
      return Transpose(warp);
    case Stop::kByteProduct:
      return MultiplyMatrices<PackedBytes, 2>(warp, multiply_wrongly);
    case Stop::kShortByteProduct:
      return MultiplyMatrices<PackedBytes, 1>(warp, multiply_wrongly);
    case Stop::kHalfProduct:
      return MultiplyMatrices<Halves, 2>(warp, multiply_wrongly);
    case Stop::kBf16Product:
      return MultiplyMatrices<Bf16s, 2>(warp, multiply_wrongly);
    default:
      return;
  }
}

}  // namespace culet::cuda::emulator
