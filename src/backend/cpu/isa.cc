#include "backend/cpu/isa.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "base/error.h"

namespace culet::cpu {
namespace {

#if defined(__aarch64__) && defined(__APPLE__)
bool HasFeature(const char* name) {
  int present = 0;
  size_t size = sizeof present;
  return sysctlbyname(name, &present, &size, nullptr, 0) == 0 && present != 0;
}
bool HasDotProduct() { return true; }  // Every Apple-silicon Mac has it.
bool HasI8mm() { return HasFeature("hw.optional.arm.FEAT_I8MM"); }
#elif defined(__aarch64__)
bool HasDotProduct() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
bool HasI8mm() { return (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0; }
#endif

std::vector<const KernelTable*> SupportedKernels([[maybe_unused]] CoreMaker maker) {
  std::vector<const KernelTable*> tables = {&PortableKernels()};
#if defined(__x86_64__)
  // The built-ins also check that the system saves the registers; not every compiler's know F16C
  // and AVX-VNNI.
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx >> 29 & 1) != 0;
  const bool avx_vnni = __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax >> 4 & 1) != 0;
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && f16c)) return tables;
  tables.push_back(&Avx2Kernels(maker));
  if (avx_vnni) tables.push_back(&AvxVnniKernels());
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    tables.push_back(&Avx512BwKernels());
    if (__builtin_cpu_supports("avx512vnni")) tables.push_back(&Avx512Kernels(maker));
  }
#elif defined(__aarch64__)
  if (HasDotProduct()) tables.push_back(&NeonKernels());
  if (HasDotProduct() && HasI8mm()) tables.push_back(&NeonI8mmKernels());
#endif
  return tables;
}

}  // namespace

CoreMaker ThisCoreMaker() {
#if defined(__x86_64__)
  if (__builtin_cpu_is("intel")) return CoreMaker::kIntel;
#endif
  return CoreMaker::kOther;
}

std::vector<std::string> SupportedIsaNames() {
  std::vector<std::string> names;
  for (const KernelTable* table : SupportedKernels(ThisCoreMaker()))
    names.emplace_back(table->name);
  return names;
}

const KernelTable& KernelsFor(std::string_view name, CoreMaker maker) {
  const std::vector<const KernelTable*> tables = SupportedKernels(maker);
  if (name.empty()) return *tables.back();
  for (const KernelTable* table : tables) {
    if (name == table->name) return *table;
  }
  FailWrongCall("CULET_ISA asks for the instruction set '{}', but this CPU runs only: {}", name,
                fmt::join(SupportedIsaNames(), ", "));
}

}  // namespace culet::cpu
