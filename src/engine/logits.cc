#include "engine/logits.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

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

bool IsBetter(const Candidate& a, const Candidate& b) {
  return a.logit > b.logit || (a.logit == b.logit && a.id < b.id);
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

float Softcap(float logit, float cap) { return cap > 0 ? cap * std::tanh(logit / cap) : logit; }

void Softcap(std::span<const float> logits, float cap, std::vector<float>& capped) {
  capped.resize(logits.size());
  std::ranges::transform(logits, capped.begin(),
                         [cap](float logit) { return Softcap(logit, cap); });
}

void FindBest(std::span<const float> logits, int count, std::vector<Candidate>& best) {
  best.clear();
  if (count <= 0) return;
  const auto kept = static_cast<size_t>(count);
  float bar = -std::numeric_limits<float>::infinity();
  const auto clears_bar = [&bar](float logit) { return logit > bar; };
  for (size_t first = 0; first < logits.size(); first += kRun) {
    const size_t end = std::min(first + kRun, logits.size());
    if (end - first == kRun && !AnyInRun(&logits[first], clears_bar)) continue;
    for (size_t id = first; id < end; ++id) {
      if (clears_bar(logits[id])) best.push_back({static_cast<TokenId>(id), logits[id]});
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

}  // namespace culet
