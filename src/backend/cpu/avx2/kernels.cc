// AVX2 with FMA and F16C: Haswell, Zen and later.
#include "backend/cpu/avx2/vectors.h"
#include "backend/cpu/kernels/bounded_product.h"
#include "backend/cpu/kernels/make_table.h"

namespace culet::cpu {
namespace {

struct Avx2 : Avx2Vectors {
  static constexpr int kProductTokens = 4;
  static constexpr bool kAllUnitsAreBusy = true;
  static constexpr int kPanelTokens = 2;
  static constexpr int kPanelBlocks = 16;
  static constexpr int kAttentionRows = 4;
  static constexpr ByteDot kByteDot = ByteDot::kPairs;

  static CULET_INLINE int FittingPanelBlocks() { return kPanelBlocks; }

  // Has the value computed by here.
  template <typename V>
  static CULET_INLINE void Pin(V& value) {
    asm volatile("" : "+x"(value));
  }

  // Sums of two adjacent products, in 16 bits.
  template <bool kSigned>
  static CULET_INLINE I MultiplyBytePairs(I codes, I x) {
    if constexpr (!kSigned) return Ints(_mm256_maddubs_epi16(Raw(codes), Raw(x)));
    return Ints(
        _mm256_maddubs_epi16(_mm256_abs_epi8(Raw(codes)), _mm256_sign_epi8(Raw(x), Raw(codes))));
  }
  // In assembly so that the compiler cannot regroup a chain of them and run out of registers.
  static CULET_INLINE I AddPairs(I a, I b) {
    asm("vpaddw %1, %0, %0" : "+x"(a) : "x"(b));
    return a;
  }
  static CULET_INLINE I SubtractPairs(I a, I b) { return Ints(_mm256_sub_epi16(Raw(a), Raw(b))); }
  static CULET_INLINE I WidenPairs(I pairs) {
    return Ints(_mm256_madd_epi16(Raw(pairs), _mm256_set1_epi16(1)));
  }
  static CULET_INLINE I DotWords(I sums, I a, I b) {
    return sums + Ints(_mm256_madd_epi16(Raw(a), Raw(b)));
  }
};

constexpr KernelTable MakeTable(CoreMaker maker) {
  KernelTable table = MakeKernelTable<Avx2>("avx2");
  table.fetch_across_pages = maker == CoreMaker::kIntel;
  table.multiply_by_panels = MultiplyByPanels<Avx2>;
  table.min_panel_tokens = 20;
  table.lift_blocks = BoundedProduct<Avx2>::Lift;
  table.multiply_bounded = BoundedProduct<Avx2>::Multiply;
  return table;
}

constexpr KernelTable kIntelTable = MakeTable(CoreMaker::kIntel);
constexpr KernelTable kOtherTable = MakeTable(CoreMaker::kOther);

}  // namespace

const KernelTable& Avx2Kernels(CoreMaker maker) {
  return maker == CoreMaker::kIntel ? kIntelTable : kOtherTable;
}

}  // namespace culet::cpu
