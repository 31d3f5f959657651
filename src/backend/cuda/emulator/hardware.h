// The CPU's version of kernels/hardware.h, which includes this file and says what each function
// does.
#pragma once

#include "backend/cuda/emulator/kernel.h"
#include "backend/cuda/emulator/warp.h"
#include "backend/cuda/kernels/hardware.h"

#define CULET_DEVICE inline
#define CULET_UNROLL
#define CULET_UNROLL_BY(count)

// NOLINTBEGIN(bugprone-macro-parentheses): `Arguments` is a type.
#define CULET_KERNEL(name, Arguments, threads, blocks)                                         \
  void name(const Arguments& p);                                                               \
  [[maybe_unused]] static const bool name##_is_registered = ::culet::cuda::emulator::Register( \
      {#name, [](const void* arguments) { name(*static_cast<const Arguments*>(arguments)); },  \
       sizeof(Arguments), (threads)});                                                         \
  void name([[maybe_unused]] const Arguments& p)
// NOLINTEND(bugprone-macro-parentheses)

namespace culet::cuda {
namespace emulator {

#ifdef __aarch64__
using Half = __fp16;
#else
using Half = _Float16;
#endif

inline constexpr Word kNan16 = 0x7FFF;

inline Word HalfBits(float x) {
  if (__builtin_isnan(x)) return kNan16;
  const Half half = static_cast<Half>(x);
  return __builtin_bit_cast(unsigned short, half);
}

inline Word Bf16Bits(float x) {
  if (__builtin_isnan(x)) return kNan16;
  const Word bits = __builtin_bit_cast(Word, x);
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

[[gnu::always_inline]] inline Word Exchange(Stop stop, int line, Word own) {
  running->warp->a[0][running->lane] = own;
  StopFor(stop, line);
  return running->warp->results[running->lane];
}

template <class Sum>
[[gnu::always_inline]] inline void Multiply(Stop stop, int line, Sum (&sums)[4], Word4 a, Word b0,
                                            Word b1) {
  Warp& warp = *running->warp;
  const unsigned lane = running->lane, g = lane / 4, t = lane % 4;
  for (int i = 0; i < 4; ++i) warp.a[i][lane] = a.at[i];
  warp.b[0][t][g] = b0;
  warp.b[1][t][g] = b1;
  __builtin_memcpy(&warp.addends[g][2 * t], &sums[0], 2 * sizeof(Sum));
  __builtin_memcpy(&warp.addends[g + 8][2 * t], &sums[2], 2 * sizeof(Sum));
  StopFor(stop, line);
  const unsigned* results = &running->warp->results[2 * running->lane];
  __builtin_memcpy(&sums[0], results, 2 * sizeof(Sum));
  __builtin_memcpy(&sums[2], results + 8 * 8, 2 * sizeof(Sum));
}

}  // namespace emulator

inline int ThreadIndex() { return emulator::running->index; }
inline int BlockThreads() { return emulator::running_block.threads; }
inline int BlockX() { return emulator::running_block.x; }
inline int BlockY() { return emulator::running_block.y; }
inline int GridX() { return emulator::running_block.grid_x; }
inline char* SharedBytes() { return emulator::running_block.shared; }

// The caller's line tells apart two calls of one function.
inline void SyncBlock(int line = __builtin_LINE()) {
  emulator::StopFor(emulator::Stop::kSyncBlock, line);
}
inline void SyncWarp(int line = __builtin_LINE()) {
  emulator::StopFor(emulator::Stop::kSyncWarp, line);
}
inline float ShuffleXor(float x, int step, int line = __builtin_LINE()) {
  emulator::running->warp->a[1][emulator::running->lane] = step;
  const Word other =
      emulator::Exchange(emulator::Stop::kShuffleXor, line, __builtin_bit_cast(Word, x));
  return __builtin_bit_cast(float, other);
}
inline int AtomicAdd(int* at, int value) {
  emulator::RequireShared(at, sizeof *at);
  const int old = *at;
  *at = static_cast<int>(static_cast<Word>(old) + value);
  return old;
}

inline void LetNextStart() {}
inline void WaitForPrevious() {
  emulator::running->has_waited = true;
  if (!emulator::running_block.previous_has_ended) {
    emulator::StopFor(emulator::Stop::kWaitForPrevious);
  }
}

inline void Prefetch(const void* global) { emulator::RequirePrefetchable(global); }
inline void Copy16(void* shared, const void* global) { emulator::StartCopy(shared, global); }
inline void CommitCopies() { emulator::CommitCopyGroup(); }
template <int kPending>
inline void AwaitCopies() {
  emulator::LandCopies(kPending);
}

inline void ByteProduct(int (&dots)[4], const Word4& a, Word b0, Word b1, int start,
                        int line = __builtin_LINE()) {
  for (int& dot : dots) dot = start;
  emulator::Multiply(emulator::Stop::kByteProduct, line, dots, a, b0, b1);
}
inline void ShortByteProduct(int (&dots)[4], Word a0, Word a1, Word b0, int start,
                             int line = __builtin_LINE()) {
  for (int& dot : dots) dot = start;
  emulator::Multiply(emulator::Stop::kShortByteProduct, line, dots, {{a0, a1, 0, 0}}, b0, 0);
}
inline void HalfProduct(float (&sums)[4], const Word4& a, Word b0, Word b1,
                        int line = __builtin_LINE()) {
  emulator::Multiply(emulator::Stop::kHalfProduct, line, sums, a, b0, b1);
}
inline void Bf16Product(float (&sums)[4], const Word4& a, Word b0, Word b1,
                        int line = __builtin_LINE()) {
  emulator::Multiply(emulator::Stop::kBf16Product, line, sums, a, b0, b1);
}
inline Word Transposed(Word pair, int line = __builtin_LINE()) {
  return emulator::Exchange(emulator::Stop::kTransposed, line, pair);
}

inline Word PickBytes(Word low, Word high, Word selector) {
  const unsigned long long bytes = static_cast<unsigned long long>(high) << 32 | low;
  Word picked = 0;
  for (int i = 0; i < 4; ++i) {
    const Word nibble = selector >> 4 * i;
    Word byte = bytes >> 8 * (nibble & 7) & 255;
    if (nibble & 8) byte = byte & 128 ? 255 : 0;  // As prmt does, it spreads the byte's sign.
    picked |= byte << 8 * i;
  }
  return picked;
}

inline float HalfToFloat(Word bits) {
  const auto low = static_cast<unsigned short>(bits);
  return static_cast<float>(__builtin_bit_cast(emulator::Half, low));
}
inline Word PackHalves(float low, float high) {
  return emulator::HalfBits(low) | emulator::HalfBits(high) << 16;
}
inline Word PackBf16(float low, float high) {
  return emulator::Bf16Bits(low) | emulator::Bf16Bits(high) << 16;
}
inline int RoundToInt(float x) {
  if (__builtin_isnan(x)) return 0;
  if (x >= 0x1p31F) return __INT_MAX__;
  return static_cast<int>(__builtin_rintf(x < -0x1p31F ? -0x1p31F : x));
}

inline float Exp2(float x) { return x < -126 ? 0 : __builtin_exp2f(x); }
inline float Sqrt(float x) { return __builtin_sqrtf(x); }
inline float Fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float Max(float a, float b) {
  if (__builtin_isunordered(a, b)) return __builtin_bit_cast(float, 0x7FFFFFFF);
  return a > b || (a == b && __builtin_signbit(b)) ? a : b;  // +0 is above -0.
}

}  // namespace culet::cuda
