// AVX2 with the 256-bit dot products: Alder Lake and later, which lack AVX-512.
#include "backend/cpu/avx2/vectors.h"
#include "backend/cpu/kernels/make_table.h"

namespace culet::cpu {
namespace {

struct AvxVnni : Avx2Vectors {
  static constexpr int kProductTokens = 5;
  static constexpr int kAttentionRows = 6;
  static constexpr ByteDot kByteDot = ByteDot::kUnsigned;

  // In assembly for the same reasons as AVX-512's.
  static CULET_INLINE I DotBytes(I sums, I codes, I x) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(codes), "x"(x));
    return sums;
  }
  static CULET_INLINE I DotWords(I sums, I a, I b) {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
    return sums;
  }
};

constexpr KernelTable kTable = MakeKernelTable<AvxVnni>("avxvnni");

}  // namespace

const KernelTable& AvxVnniKernels() { return kTable; }

}  // namespace culet::cpu
