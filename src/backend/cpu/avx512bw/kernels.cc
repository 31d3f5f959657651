// AVX-512 without VNNI: Skylake's servers and workstations.
#include "backend/cpu/avx512/vectors.h"
#include "backend/cpu/kernels/bounded_product.h"
#include "backend/cpu/kernels/make_table.h"

namespace culet::cpu {
namespace {

struct Avx512Bw : Avx512Vectors {
  static constexpr int kProductTokens = 6;
  static constexpr bool kAllUnitsAreBusy = true;
  static constexpr int kPanelTokens = 3;
  static constexpr int kPanelBlocks = 8;  // For a first-level cache of 32 KiB.
  static constexpr ByteDot kByteDot = ByteDot::kPairs;

  static CULET_INLINE int FittingPanelBlocks() { return kPanelBlocks; }

  // Sums of two adjacent products, in 16 bits.
  template <bool kSigned>
  static CULET_INLINE I MultiplyBytePairs(I codes, I x) {
    if constexpr (!kSigned) return Ints(_mm512_maddubs_epi16(Raw(codes), Raw(x)));
    const __m512i turned =
        _mm512_mask_sub_epi8(Raw(x), _mm512_movepi8_mask(Raw(codes)), Raw(I{}), Raw(x));
    return Ints(_mm512_maddubs_epi16(_mm512_abs_epi8(Raw(codes)), turned));
  }
  // In assembly so that the compiler cannot regroup a chain of them and run out of registers.
  static CULET_INLINE I AddPairs(I a, I b) {
    asm("vpaddw %1, %0, %0" : "+v"(a) : "v"(b));
    return a;
  }
  static CULET_INLINE I SubtractPairs(I a, I b) { return Ints(_mm512_sub_epi16(Raw(a), Raw(b))); }
  static CULET_INLINE I WidenPairs(I pairs) {
    return Ints(_mm512_madd_epi16(Raw(pairs), _mm512_set1_epi16(1)));
  }
  static CULET_INLINE I DotWords(I sums, I a, I b) {
    return sums + Ints(_mm512_madd_epi16(Raw(a), Raw(b)));
  }
};

constexpr KernelTable MakeTable() {
  KernelTable table = MakeKernelTable<Avx512Bw>("avx512bw");
  table.fetch_across_pages = true;  // All such cores are Intel's.
  table.multiply_by_panels = MultiplyByPanels<Avx512Bw>;
  table.min_panel_tokens = 24;
  // Each tile takes the signs off 8-bit codes, and a panel's tiles have fewer tokens to share that.
  table.panels_refuse_bytes = true;
  table.lift_blocks = BoundedProduct<Avx512Bw>::Lift;
  table.multiply_bounded = BoundedProduct<Avx512Bw>::Multiply;
  return table;
}

constexpr KernelTable kTable = MakeTable();

}  // namespace

const KernelTable& Avx512BwKernels() { return kTable; }

}  // namespace culet::cpu
