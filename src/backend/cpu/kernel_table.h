// The kernels of one instruction set. kernels/ has their one source; each set's folder supplies the
// vector operations.
#pragma once

#include <cstddef>

#include "backend/cpu/layouts.h"

namespace culet::cpu {

struct AttentionKernels {
  int numbers_per_word;
  // Writes one head of one position into `head`, that head's part of a page.
  void (*store)(const HeadLayout& layout, const float* key, const float* value, int slot,
                std::byte* head);
  // Sets query.words and query.scale.
  void (*prepare_query)(const HeadLayout& layout, const float* q, float score_scale, Query& query);
  // Folds the page that starts at `first_position` into each query's PartialSum. `upcoming`, if not
  // null, is the head that will be read next.
  void (*attend_page)(const HeadLayout& layout, const std::byte* head, const std::byte* upcoming,
                      int first_position, const Query* queries, int count, RowSpan sums,
                      std::byte* scratch);

  // For attention with no cache. The spans point at one head of their rows.
  void (*pack_keys)(RowSpan k, RowSpan v, int count, int head_dim, KeyBlock* block);
  // `scratch` has kMutualQueries * (2 head_dim + 3) floats. Touches exactly `head_dim` of each row.
  void (*attend_blocks)(RowSpan q, int count, int head_dim, RowSpan blocks, int block_count,
                        RowSpan out, std::byte* scratch);
};

// Float rows may be read and written up to their width rounded up to kBlock; what lies past the
// width never reaches a result.
struct KernelTable {
  const char* name;
  int strip_rows;
  bool fetch_across_pages;  // See WeightStream.

  // out[t][0, 32) = rows [32 unit, 32 unit + 32) of the matrix . in[t], for t < tokens.
  // `in` holds ActivationBlocks.
  void (*multiply_quantized)(const PackedMatrix& matrix, int unit, RowSpan in, int tokens,
                             RowSpan out);
  // The same for the two strips from that unit on, so for `2 * strip_rows` rows. Null where it is
  // no faster, and slower with fewer than `min_panel_tokens`.
  void (*multiply_by_panels)(const PackedMatrix& matrix, int unit, RowSpan in, int tokens,
                             RowSpan out);
  int min_panel_tokens;
  bool panels_refuse_bytes;  // They are slower for codes that unpack to 8 bits.
  // As multiply_quantized, with floats in `in`. A quantised matrix needs strip_rows * cols floats
  // of scratch.
  void (*multiply_float)(const PackedMatrix& matrix, int unit, RowSpan in, int tokens, RowSpan out,
                         float* scratch);

  // Null without a BF16 dot product. The first writes tokens * cols numbers, cols rounded up to
  // kBlock, as the second reads them.
  void (*round_to_bf16)(RowSpan in, int tokens, int cols, std::byte* out);
  void (*multiply_bf16)(const PackedMatrix& matrix, int unit, std::byte* rounded, int tokens,
                        RowSpan out);

  // For Coding::kBounded; null with a byte dot product, which gains nothing by it. The first
  // rewrites ActivationBlocks, in less room, as the second reads them.
  void (*lift_blocks)(RowSpan in, int tokens, int cols, std::byte* out);
  void (*multiply_bounded)(const PackedMatrix& matrix, int unit, const std::byte* lifted,
                           int tokens, RowSpan out);

  // out[t][4 group, 4 group + 4) = those rows of `down` . in[t], in the form that the update reads.
  void (*reduce_rank)(const PackedLowRank& update, int group, RowSpan in, int tokens, RowSpan out);
  // out[t][0, 32) += rows [32 unit, 32 unit + 32) of `up` . reduced[t]
  void (*add_low_rank)(const PackedLowRank& update, int unit, RowSpan reduced, int tokens,
                       RowSpan out);

  // `width` is a multiple of kBlock.
  void (*quantize)(const float* x, int width, ActivationBlock* out);
  // `gain` may be null. Touches exactly `width` floats.
  void (*norm)(const float* x, const float* gain, int width, float epsilon, float* out);
  void (*add)(const float* a, const float* b, float scale, int width, float* out);
  // sum += x * weight
  void (*accumulate)(const float* x, float weight, int width, float* sum);
  void (*gelu_gate)(const float* gate, const float* x, int width, float* out);
  // x * sigmoid(gate); touches exactly `width` floats.
  void (*sigmoid_gate)(const float* gate, const float* x, int width, float* out);
  // Keeps NaN.
  void (*clamp)(const float* x, float min, float max, int width, float* out);
  // sum += x . matrix, which is [count][width]; touches exactly `width` floats.
  void (*accumulate_product)(const float* x, int count, const float* matrix, int width, float* sum);
  // gelu(gate) * up, written to whichever of `floats` and `blocks` is not null. `sums` is
  // [tokens][gate, up][32], and is overwritten. `bounds` may be null.
  void (*finish_gated_unit)(float* sums, const GateBounds* bounds, int tokens, RowSpan floats,
                            RowSpan blocks);
  // One head; touches exactly `head_dim` floats.
  void (*rotate)(const float* x, const float* angles, int pairs, int head_dim, float* out);

  // Mixes each run of kMixedChannels; doing it again undoes it. `out` may be `x`.
  void (*mix)(const float* x, int width, float* out);

  AttentionKernels fast_attention;
  AttentionKernels exact_attention;
  // Folds `later`, a sum over later positions, into `total`.
  void (*fold)(const PartialSum* later, int value_lanes, PartialSum* total);
  // out = numerator / denominator; touches exactly `head_dim` floats.
  void (*divide)(const PartialSum* total, int head_dim, float* out);
};

// Whose cores a table is tuned for. It changes no result.
enum class CoreMaker : uint8_t { kIntel, kOther };

// Call one only on a CPU that runs its instruction set.
const KernelTable& PortableKernels();
const KernelTable& Avx2Kernels(CoreMaker maker);
const KernelTable& AvxVnniKernels();
const KernelTable& Avx512BwKernels();
const KernelTable& Avx512Kernels(CoreMaker maker);
const KernelTable& NeonKernels();
const KernelTable& NeonI8mmKernels();

}  // namespace culet::cpu
