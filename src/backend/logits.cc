#include "backend/logits.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <numeric>

#include "base/token_bits.h"

namespace culet {
namespace {

// A run of fixed length is what compilers vectorise unasked.
constexpr size_t kRun = 64;

template <typename Test>
bool AnyInRun(const float* run, const Test& test) {
  int32_t found = 0;
  for (size_t i = 0; i < kRun; ++i) found |= -static_cast<int32_t>(test(run[i]));
  return found != 0;
}

using Run = std::array<float, kRun>;

// exp() of values up to 0, in plain arithmetic. Below -80 it gives 0.
void ExpOfRun(Run& run) {
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves a whole number in the low bits.
  for (float& x : run) {
    const float shifted = x * 1.44269504F + kRounder;
    const float n = shifted - kRounder;
    const float r = x - n * 0.693359375F + n * 2.12194440e-4F;  // ln 2, in two parts.
    const float tail = 1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720)));
    const float power = 1 + r * (1 + r * (0.5F + r * tail));
    const uint32_t bits = std::bit_cast<uint32_t>(power) + (std::bit_cast<uint32_t>(shifted) << 23);
    x = std::bit_cast<float>(bits & -static_cast<uint32_t>(x > -80));
  }
}

// The same in float64, to 13 digits. Below -700 it gives 0.
[[gnu::always_inline]] inline double WideExp(double x) {
  constexpr double kRounder = 0x1.8p52;
  const double shifted = x * std::numbers::log2e + kRounder;
  const double r = x - (shifted - kRounder) * std::numbers::ln2;
  const double r2 = r * r;
  const double r4 = r2 * r2;
  const double low = 1 + r + r2 * (1.0 / 2 + r * (1.0 / 6));
  const double middle = 1.0 / 24 + r * (1.0 / 120) + r2 * (1.0 / 720 + r * (1.0 / 5040));
  const double high = 1.0 / 40320 + r * (1.0 / 362880) + r2 * (1.0 / 3628800);
  const double power = low + r4 * (middle + r4 * high);
  const uint64_t bits = std::bit_cast<uint64_t>(power) + (std::bit_cast<uint64_t>(shifted) << 52);
  const uint64_t is_tiny = std::bit_cast<uint64_t>(x + 700) >> 63;
  return std::bit_cast<double>(bits & (is_tiny - 1));
}

float WeightOfRun(const Run& logits, float cap, float highest, float temperature) {
  Run run = logits;
  if (cap > 0) {
    const float scale = -2 / cap;
    for (float& x : run) x = std::abs(x) * scale;
    ExpOfRun(run);
    for (size_t i = 0; i < kRun; ++i) {
      // The last term is 0, or NaN for a banned token, whose weight then comes out as 0.
      run[i] = std::copysign(cap * (1 - run[i]) / (1 + run[i]), logits[i]) + logits[i] * 0;
    }
  }
  for (float& x : run) x = -std::abs(highest - x) / temperature;
  ExpOfRun(run);
  for (size_t i = 0; i < 32; ++i) run[i] += run[i + 32];
  for (size_t i = 0; i < 8; ++i) run[i] = run[i] + run[i + 8] + (run[i + 16] + run[i + 24]);
  return run[0] + run[1] + (run[2] + run[3]) + (run[4] + run[5] + (run[6] + run[7]));
}

[[gnu::always_inline]] inline float CapLogit(float logit, double cap) {
  const double shrunk = WideExp(std::abs(double{logit}) * (-2 / cap));
  return std::copysign(static_cast<float>(cap * (1 - shrunk) / (1 + shrunk)), logit);
}

// The run that starts at `first`, filled up with banned tokens.
Run RunAt(std::span<const float> logits, size_t first) {
  Run run;
  if (logits.size() - first < kRun) run.fill(kBannedLogit);
  std::copy_n(&logits[first], std::min(kRun, logits.size() - first), run.begin());
  return run;
}

// A bit for each token of the run that starts at `first`.
uint64_t BitsOfRun(std::span<const uint32_t> among, size_t first) {
  static_assert(kRun == 2 * kTokensInWord);
  if (among.empty()) return ~uint64_t{0};
  const size_t word = first / kTokensInWord;
  return among[word] | (word + 1 < among.size() ? uint64_t{among[word + 1]} << kTokensInWord : 0);
}

}  // namespace

bool AllFinite(std::span<const float> logits) {
  const auto is_broken = [](float logit) {
    return (std::bit_cast<int32_t>(logit) & 0x7F800000) == 0x7F800000;
  };
  for (; logits.size() >= kRun; logits = logits.subspan(kRun)) {
    if (AnyInRun(logits.data(), is_broken)) return false;
  }
  return std::ranges::none_of(logits, is_broken);
}

float Softcap(float logit, float cap) { return cap > 0 ? CapLogit(logit, cap) : logit; }

void Softcap(std::span<const float> logits, float cap, std::vector<float>& capped) {
  capped.assign(logits.begin(), logits.end());
  for (size_t first = 0; cap > 0 && first < logits.size(); first += kRun) {
    Run run = RunAt(logits, first);
    for (float& logit : run) logit = CapLogit(logit, cap);
    std::copy_n(run.begin(), std::min(kRun, logits.size() - first), &capped[first]);
  }
}

double SumOfExp(std::span<const float> logits, float highest) {
  std::array<double, kRun> sums = {};
  for (size_t first = 0; first < logits.size(); first += kRun) {
    const Run run = RunAt(logits, first);
    for (size_t i = 0; i < kRun; ++i) sums[i] += WideExp(double{run[i]} - highest);
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

void FindBest(std::span<const float> logits, int count, std::vector<Candidate>& best,
              std::span<const uint32_t> among) {
  best.clear();
  if (count <= 0) return;
  const auto kept = static_cast<size_t>(count);
  best.reserve(std::min(2 * kept + kRun, logits.size()));
  float bar = kBannedLogit;
  const auto clears_bar = [&bar](float logit) { return logit > bar; };
  for (size_t first = 0; first < logits.size(); first += kRun) {
    const size_t end = std::min(first + kRun, logits.size());
    if (end - first == kRun && !AnyInRun(&logits[first], clears_bar)) continue;
    const uint64_t bits = BitsOfRun(among, first);
    if (bits == 0) continue;
    for (size_t id = first; id < end; ++id) {
      if (clears_bar(logits[id]) && (bits >> (id - first) & 1) != 0) {
        best.push_back({static_cast<TokenId>(id), logits[id]});
      }
    }
    if (best.size() >= 2 * kept) {
      std::ranges::nth_element(best, best.begin() + count - 1, IsBetter);
      best.resize(kept);
      bar = best.back().logit;
    }
  }
  std::ranges::sort(best, IsBetter);
  best.resize(std::min(best.size(), kept));
}

double TotalWeight(std::span<const float> logits, float cap, float highest, float temperature,
                   std::span<const uint32_t> among) {
  double total = 0;
  for (size_t first = 0; first < logits.size(); first += kRun) {
    const uint64_t bits = BitsOfRun(among, first);
    if (bits == 0) continue;
    Run run = RunAt(logits, first);
    for (uint64_t out = ~bits; out != 0; out &= out - 1) run[std::countr_zero(out)] = kBannedLogit;
    total += WeightOfRun(run, cap, highest, temperature);
  }
  return total;
}

}  // namespace culet
