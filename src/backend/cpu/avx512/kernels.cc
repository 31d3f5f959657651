// AVX-512 with VNNI: Cascade Lake, Zen 4 and later.
#include "backend/cpu/avx512/vectors.h"
#include "backend/cpu/kernels/bf16_product.h"
#include "backend/cpu/kernels/make_table.h"

namespace culet::cpu {
namespace {

struct Avx512Vnni : Avx512Vectors {
  using Word = int32_t __attribute__((may_alias));
  static constexpr int kProductTokens = 6;
  static constexpr ByteDot kByteDot = ByteDot::kUnsigned;

  // The dot products are in assembly because, given the intrinsics, GCC copies the sums around each
  // one and Clang splits this one into two instructions.
  static CULET_INLINE I DotWords(I sums, I a, I b) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
  }
};

// Zen has spare vector units for unpacking, but needs one of them to broadcast.
struct Avx512 : Avx512Vnni {
  static CULET_INLINE I DotBytes(I sums, I codes, I x) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(x));
    return sums;
  }
  static CULET_INLINE I DotBytesAt(I sums, I codes, const void* x) {
    asm("vpdpbusd %2%{1to16%}, %1, %0"
        : "+v"(sums)
        : "v"(codes), "m"(*static_cast<const Word*>(x)));
    return sums;
  }
};

// Intel's cores do all vector work on the two units that multiply, and load too slowly for a
// broadcast in every product. A panel's tile of 64 rows by 3 tokens needs the least of both.
struct Avx512Intel : Avx512Vnni {
  static constexpr bool kAllUnitsAreBusy = true;
  static constexpr int kPanelTokens = 3;
  static constexpr int kPanelBlocks = 12;
  static constexpr bool kKeepsOrder = true;

  // The cores from before VBMI have a first-level cache of 32 KiB, not 48.
  static CULET_INLINE int FittingPanelBlocks() {
    return __builtin_cpu_supports("avx512vbmi") ? kPanelBlocks : 8;
  }

  // Volatile keeps them in order. Else the compiler hoists loads until it runs out of registers.
  static CULET_INLINE I DotBytes(I sums, I codes, I x) {
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(x));
    return sums;
  }
};

// In assembly, so that the compiler is never told that it may use these elsewhere.
struct Avx512Bf16 : Avx512 {
  static CULET_INLINE I RoundToBf16(F low, F high) {
    I pairs;
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs) : "v"(low), "v"(high));
    return pairs;
  }
  static CULET_INLINE F DotBf16(F sums, I a, I b) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
  }
};

constexpr KernelTable MakeTable(CoreMaker maker, bool has_bf16) {
  KernelTable table = MakeKernelTable<Avx512>("avx512");
  if (maker == CoreMaker::kIntel) {
    table.fetch_across_pages = true;
    table.multiply_quantized = MultiplyQuantized<Avx512Intel>;
    table.multiply_by_panels = MultiplyByPanels<Avx512Intel>;
    table.min_panel_tokens = 24;
  }
  if (has_bf16) {
    table.round_to_bf16 = Bf16Product<Avx512Bf16>::Round;
    table.multiply_bf16 = Bf16Product<Avx512Bf16>::Multiply;
  }
  return table;
}

template <CoreMaker kMaker>
constexpr KernelTable kTables[2] = {MakeTable(kMaker, false), MakeTable(kMaker, true)};

}  // namespace

const KernelTable& Avx512Kernels(CoreMaker maker) {
  const auto& tables =
      maker == CoreMaker::kIntel ? kTables<CoreMaker::kIntel> : kTables<CoreMaker::kOther>;
  return tables[__builtin_cpu_supports("avx512bf16") ? 1 : 0];
}

}  // namespace culet::cpu
