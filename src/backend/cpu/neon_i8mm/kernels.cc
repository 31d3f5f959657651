// NEON with the int8 matrix product: Apple M2, Graviton 3 and later.
#include "backend/cpu/kernels/make_table.h"
#include "backend/cpu/neon/vectors.h"

namespace culet::cpu {
namespace {

struct NeonI8mm : NeonVectors {
  // Two tokens times a vector of rows, over one group: `codes` has a vector for each step, and `x`
  // each token's activation codes. The instruction takes two rows of eight columns by two tokens.
  template <int kSteps>
  static CULET_INLINE void DotTwoTokens(const I (&codes)[kSteps], const int8_t* first_x,
                                        const int8_t* second_x, I& first_sums, I& second_sums) {
    I low = {};   // Rows 0 and 1 of the first token, then of the second.
    I high = {};  // Rows 2 and 3.
    CULET_UNROLL for (int step = 0; step < kSteps; step += 2) {
      const int8x16_t x = vcombine_s8(vld1_s8(first_x + 4 * step), vld1_s8(second_x + 4 * step));
      low = vmmlaq_s32(low, x, Bytes(vzip1q_s32(codes[step], codes[step + 1])));
      high = vmmlaq_s32(high, x, Bytes(vzip2q_s32(codes[step], codes[step + 1])));
    }
    first_sums += vcombine_s32(vget_low_s32(low), vget_low_s32(high));
    second_sums += vcombine_s32(vget_high_s32(low), vget_high_s32(high));
  }

  static constexpr bool kDotsTwoTokens = true;
};

constexpr KernelTable kTable = MakeKernelTable<NeonI8mm>("neon_i8mm");

}  // namespace

const KernelTable& NeonI8mmKernels() { return kTable; }

}  // namespace culet::cpu
