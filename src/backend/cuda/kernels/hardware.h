// All that the kernels ask of a GPU. They are plain C++ over these functions, with no header or
// library of NVIDIA's, so the emulator can supply its own and run the same sources.
#pragma once

namespace culet::cuda {

using Word = unsigned;

struct alignas(8) Word2 {
  Word at[2];
};
struct alignas(16) Word4 {
  Word at[4];
};
struct alignas(8) Float2 {
  float at[2];
};
struct alignas(16) Float4 {
  float at[4];
};

}  // namespace culet::cuda

#ifndef __CUDA_ARCH__
#include "backend/cuda/emulator/hardware.h"
#else

#define CULET_DEVICE __attribute__((device, always_inline)) inline
#define CULET_PRAGMA(text) _Pragma(#text)
#define CULET_UNROLL CULET_PRAGMA(unroll)
#define CULET_UNROLL_BY(count) CULET_PRAGMA(unroll count)

// Defines a kernel, whose body follows and reads its one argument as `p`. A block has at most
// `threads`, and `blocks` of that size must fit a processor's registers together.
#define CULET_KERNEL(name, Arguments, threads, blocks) \
  extern "C" __attribute__((global, launch_bounds(threads, blocks))) void name(const Arguments p)

extern __attribute__((shared, aligned(16))) char culet_shared_bytes[];

namespace culet::cuda {

// Blocks have one dimension, of whole warps, and grids two.
CULET_DEVICE int ThreadIndex() { return __nvvm_read_ptx_sreg_tid_x(); }
CULET_DEVICE int BlockThreads() { return __nvvm_read_ptx_sreg_ntid_x(); }
CULET_DEVICE int BlockX() { return __nvvm_read_ptx_sreg_ctaid_x(); }
CULET_DEVICE int BlockY() { return __nvvm_read_ptx_sreg_ctaid_y(); }
CULET_DEVICE int GridX() { return __nvvm_read_ptx_sreg_nctaid_x(); }

// The block's shared memory, as much as its launch asked for.
CULET_DEVICE char* SharedBytes() { return culet_shared_bytes; }

// Every thread of the block, or of the warp, must make the same calls of these and of the
// shuffles and matrix instructions below. None may have returned.
CULET_DEVICE void SyncBlock() { __syncthreads(); }
CULET_DEVICE void SyncWarp() { __nvvm_bar_warp_sync(~0U); }
// The value of lane (own ^ step).
CULET_DEVICE float ShuffleXor(float x, int step) {
  return __nvvm_shfl_sync_bfly_f32(~0U, x, step, 31);
}
// In shared memory. Returns the old value.
CULET_DEVICE int AtomicAdd(int* at, int value) { return __nvvm_atom_add_gen_i(at, value); }

// From sm_90 on, a kernel may start while those before it still run. Until it waits, it may touch
// only memory that no kernel writes. Every thread of every kernel waits.
// These are comments in the PTX, which the host turns into instructions for such a GPU.
CULET_DEVICE void LetNextStart() { asm volatile("//sm_90 griddepcontrol.launch_dependents;"); }
CULET_DEVICE void WaitForPrevious() { asm volatile("//sm_90 griddepcontrol.wait;" ::: "memory"); }

// Starts the 128 bytes around a valid address on their way to the second-level cache.
CULET_DEVICE void Prefetch(const void* global) { asm volatile("prefetch.L2 [%0];" ::"l"(global)); }

// A copy has landed, for the thread that made it, once at most kPending later groups are awaited.
CULET_DEVICE void Copy16(void* shared, const void* global) {
  asm volatile(
      "{ .reg .u64 to, from; cvta.to.shared.u64 to, %0; cvta.to.global.u64 from, %1;"
      " cp.async.cg.shared.global [to], [from], 16; }" ::"l"(shared),
      "l"(global)
      : "memory");
}
CULET_DEVICE void CommitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int kPending>
CULET_DEVICE void AwaitCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// The matrix instructions multiply A [16, k] by B [k, 8]. With g = lane / 4 and t = lane % 4, and a
// word holding n adjacent values of k: a[0] is row g at k = n t, a[1] is row g + 8, and a[2] and
// a[3] are those at k = n (t + 4); b0 is column g at k = n t, and b1 at k = n (t + 4). Result i is
// row g + 8 (i / 2) and column 2 t + i % 2.

// Signed bytes, k = 32. Each sum begins at `start`.
CULET_DEVICE void ByteProduct(int (&dots)[4], const Word4& a, Word b0, Word b1, int start) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
      " {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%10,%10,%10,%10};"
      : "=r"(dots[0]), "=r"(dots[1]), "=r"(dots[2]), "=r"(dots[3])
      : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b0), "r"(b1), "r"(start));
}
// The same for k = 16.
CULET_DEVICE void ShortByteProduct(int (&dots)[4], Word a0, Word a1, Word b0, int start) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3},{%4,%5},{%6},{%7,%7,%7,%7};"
      : "=r"(dots[0]), "=r"(dots[1]), "=r"(dots[2]), "=r"(dots[3])
      : "r"(a0), "r"(a1), "r"(b0), "r"(start));
}
// float16, k = 16, added to `sums`.
CULET_DEVICE void HalfProduct(float (&sums)[4], const Word4& a, Word b0, Word b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
      " {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b0), "r"(b1));
}
// The same for bfloat16.
CULET_DEVICE void Bf16Product(float (&sums)[4], const Word4& a, Word b0, Word b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
      " {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b0), "r"(b1));
}
// Of an 8 x 8 matrix of 16-bit values, of which a lane holds row g at columns 2 t and 2 t + 1.
CULET_DEVICE Word Transposed(Word pair) {
  Word result;
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(result) : "r"(pair));
  return result;
}

// Byte i is the one of `low` and `high` that nibble i of `selector` counts to, from 0 to 7.
CULET_DEVICE Word PickBytes(Word low, Word high, Word selector) {
  return __nvvm_prmt(low, high, selector);
}

// Of the low 16 bits.
CULET_DEVICE float HalfToFloat(Word bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<unsigned short>(bits)));
  return value;
}
// These round to nearest, ties to even.
CULET_DEVICE Word PackHalves(float low, float high) {
  Word pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
CULET_DEVICE Word PackBf16(float low, float high) {
  Word pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
// NaN gives 0, and what is out of range the nearest int.
CULET_DEVICE int RoundToInt(float x) { return __nvvm_f2i_rn(x); }

// Within 2 units of the last place. A result below 2^-126 is 0.
CULET_DEVICE float Exp2(float x) { return __nvvm_ex2_approx_ftz_f(x); }
CULET_DEVICE float Sqrt(float x) { return __nvvm_sqrt_rn_f(x); }
CULET_DEVICE float Fma(float a, float b, float c) { return __nvvm_fma_rn_f(a, b, c); }
// NaN if either is.
CULET_DEVICE float Max(float a, float b) {
  float larger;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(a), "f"(b));
  return larger;
}

}  // namespace culet::cuda

#endif
