// NEON with the dot product: Apple M1, Graviton 2, Raspberry Pi 5 and later.
#include "backend/cpu/kernels/make_table.h"
#include "backend/cpu/neon/vectors.h"

namespace culet::cpu {
namespace {

struct Neon : NeonVectors {};

constexpr KernelTable kTable = MakeKernelTable<Neon>("neon");

}  // namespace

const KernelTable& NeonKernels() { return kTable; }

}  // namespace culet::cpu
