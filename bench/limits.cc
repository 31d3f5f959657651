// limits [THREADS]: prints this machine's read bandwidth and int8 multiply rate as JSON. The
// instruction set is the one that Culet would use, so CULET_ISA applies. GB is 1e9 bytes.

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <optional>
#include <string_view>

#include "backend/cpu/isa.h"
#include "base/error.h"
#include "base/format.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace culet {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kPasses = 5;

template <typename Body>
double MedianSeconds(ThreadPool& pool, int tasks, const Body& body) {
  std::array<double, kPasses> passes = {};
  for (double& seconds : passes) {
    const auto start = std::chrono::steady_clock::now();
    pool.Run(tasks, body);
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(passes);
  return passes[kPasses / 2];
}

constexpr size_t kBufferBytes = size_t{1} << 30;  // Far more than a last-level cache holds.
constexpr size_t kTaskBytes = size_t{2} << 20;
constexpr int kReadTasks = kBufferBytes / kTaskBytes;
constexpr size_t kTaskWords = kTaskBytes / sizeof(uint64_t);
constexpr size_t kLineWords = 64 / sizeof(uint64_t);

struct ReadPattern {
  size_t streams;
  size_t prefetch_bytes;
  bool to_first_level;  // Else only to the second-level cache.
};

// Which is the fastest depends on the machine.
constexpr ReadPattern kReadPatterns[] = {{1, 1024, true}, {1, 4096, true},  {2, 2048, true},
                                         {4, 1024, true}, {1, 8192, false}, {4, 2048, false}};

// One word of each cache line brings all of it from memory. kLocality is __builtin_prefetch's.
template <int kLocality>
void Read(const uint64_t* words, ReadPattern pattern) {
  constexpr size_t kTurnWords = 4 * kLineWords;
  const size_t stream_words = kTaskWords / pattern.streams;
  uint64_t sum = 0;
  for (size_t turn = 0; turn < stream_words; turn += kTurnWords) {
    for (size_t first = turn; first < kTaskWords; first += stream_words) {
#pragma GCC unroll 4
      for (size_t line = 0; line < kTurnWords; line += kLineWords) {
        __builtin_prefetch(words + first + line + pattern.prefetch_bytes / sizeof(uint64_t), 0,
                           kLocality);
        sum += words[first + line];
      }
    }
  }
  asm volatile("" : : "r"(sum));
}

double BytesPerSecond(ThreadPool& pool) {
  const Region buffer(kBufferBytes + kTaskBytes);  // Prefetches run past the last task.
  auto* words = reinterpret_cast<uint64_t*>(buffer.data());
  // No two pages are alike, so a hypervisor cannot merge them into one that stays in the cache.
  pool.Run(kReadTasks, [&](int task, int /*thread*/) {
    for (size_t i = task * kTaskWords; i < (task + 1) * kTaskWords; i += kLineWords) words[i] = i;
  });
  double best = 0;
  for (const ReadPattern pattern : kReadPatterns) {
    const auto read = [&](int task, int /*thread*/) {
      (pattern.to_first_level ? Read<3> : Read<2>)(words + task * kTaskWords, pattern);
    };
    best = std::max(best, kBufferBytes / MedianSeconds(pool, kReadTasks, read));
  }
  return best;
}

struct MultiplyLoop {
  int lanes;  // Multiply-adds for one accumulator in one iteration.
  void (*run)(const uint8_t* operands, int64_t iterations);
};

constexpr int kAccumulators = 12;

#if defined(__x86_64__)
// Assembly, so that the compiler cannot fold the loops. Registers 0 to 11 are the accumulators, 12
// is scratch, and 14 and 15 hold the operands.
#define CULET_MULTIPLY_LOOP(name, vector, instructions)                                            \
  void name(const uint8_t* operands, int64_t iterations) {                                         \
    asm volatile("vzeroall\n vmovups (%1), %%" vector "14\n vmovups 64(%1), %%" vector             \
                 "15\n .p2align 6\n 1:\n .irp i,0,1,2,3,4,5,6,7,8,9,10,11\n" instructions          \
                 "\n .endr\n dec %0\n jnz 1b\n vzeroupper"                                         \
                 : "+r"(iterations)                                                                \
                 : "r"(operands)                                                                   \
                 : "cc", "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", \
                   "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");          \
  }

CULET_MULTIPLY_LOOP(MultiplyAvx512, "zmm", "vpdpbusd %%zmm14, %%zmm15, %%zmm\\i")
CULET_MULTIPLY_LOOP(MultiplyAvxVnni, "ymm", "%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm\\i")
// Sums are kept in 16 bits, which is the fastest that these two can do.
CULET_MULTIPLY_LOOP(MultiplyAvx512Bw, "zmm",
                    "vpmaddubsw %%zmm14, %%zmm15, %%zmm12\n vpaddw %%zmm12, %%zmm\\i, %%zmm\\i")
CULET_MULTIPLY_LOOP(MultiplyAvx2, "ymm",
                    "vpmaddubsw %%ymm14, %%ymm15, %%ymm12\n vpaddw %%ymm12, %%ymm\\i, %%ymm\\i")
#endif

std::optional<MultiplyLoop> MultiplyLoopFor([[maybe_unused]] std::string_view isa) {
#if defined(__x86_64__)
  if (isa == "avx512") return MultiplyLoop{64, MultiplyAvx512};
  if (isa == "avx512bw") return MultiplyLoop{64, MultiplyAvx512Bw};
  if (isa == "avxvnni") return MultiplyLoop{32, MultiplyAvxVnni};
  if (isa == "avx2") return MultiplyLoop{32, MultiplyAvx2};
#endif
  return std::nullopt;
}

double MultiplyAddsPerSecond(ThreadPool& pool, MultiplyLoop loop) {
  constexpr int64_t kIterations = 500'000;  // About a millisecond.
  // Zeros would draw less power than real data, and so allow a higher clock.
  std::array<uint8_t, 128> operands = {};
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = static_cast<uint8_t>(i * 157 + 11);
  const int tasks = 64 * pool.threads();
  const auto multiply = [&](int /*task*/, int /*thread*/) {
    loop.run(operands.data(), kIterations);
  };
  return static_cast<double>(kIterations) * kAccumulators * loop.lanes * tasks /
         MedianSeconds(pool, tasks, multiply);
}

int ParseThreads(int argc, char** argv) {
  if (argc < 2) return DefaultThreadCount();
  const std::string_view text = argv[1];
  int threads = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), threads).ptr;
  if (argc > 2 || end != text.data() + text.size() || threads < 1 || threads > kMaxThreads) {
    FailWrongCall("usage: limits [THREADS], with 1 to {} threads", kMaxThreads);
  }
  return threads;
}

void PrintLimits(int threads) {
  const char* forced = std::getenv("CULET_ISA");
  const std::string_view isa = cpu::KernelsFor(forced != nullptr ? forced : "").name;
  const std::optional<MultiplyLoop> loop = MultiplyLoopFor(isa);
  ThreadPool pool(threads);
  const double bytes = BytesPerSecond(pool);
  fmt::print(R"({{"isa":"{}","threads":{},"read_gb_per_s":{:.2f},"int8_gmac_per_s":{}}})"
             "\n",
             isa, threads, bytes / 1e9,
             loop ? fmt::format("{:.1f}", MultiplyAddsPerSecond(pool, *loop) / 1e9) : "null");
}

}  // namespace
}  // namespace culet

int main(int argc, char** argv) {
  try {
    culet::PrintLimits(culet::ParseThreads(argc, argv));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "limits: error: %s\n", error.what());
    const auto* ours = dynamic_cast<const culet::Error*>(&error);
    return ours != nullptr && ours->kind() == culet::ErrorKind::kWrongCall ? 2 : 1;
  }
}
