#include "cli/verify/agreement.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/format.h"

namespace culet {

void Agreement::Add(std::span<const float> logits, std::span<const TokenLogprob> reference) {
  const double log_sum = LogSumExp(logits);
  const auto best = std::ranges::max_element(logits) - logits.begin();
  bool agrees = false;
  for (const TokenLogprob& entry : reference) {
    // bfloat16 logits often tie, and then either token is the reference's first choice.
    agrees |= entry.id == best && entry.logprob == reference.front().logprob;
    double difference = std::abs(logits[entry.id] - log_sum - entry.logprob);
    if (std::isnan(difference)) difference = std::numeric_limits<double>::infinity();
    if (difference > largest_difference_) {
      largest_difference_ = difference;
      largest_position_ = agrees_.size();
    }
  }
  agrees_.push_back(agrees);
}

double Agreement::Top1() const { return Top1Between(0, agrees_.size()); }

std::vector<double> Agreement::Top1ByQuarter() const {
  const size_t count = agrees_.size();
  std::vector<double> quarters;
  for (size_t i = 0; count >= 4 && i < 4; ++i) {
    quarters.push_back(Top1Between(i * count / 4, (i + 1) * count / 4));
  }
  return quarters;
}

std::vector<std::string> Agreement::Failures(const Gates& gates) const {
  std::vector<std::string> failures;
  if (Top1() < gates.top1_agreement) {
    failures.push_back(
        fmt::format("top-1 agreement is {:.3f}, below {}", Top1(), gates.top1_agreement));
  }
  const std::vector<double> quarters = Top1ByQuarter();
  for (size_t i = 0; i < quarters.size(); ++i) {
    if (quarters[i] >= gates.quarter_agreement) continue;
    failures.push_back(fmt::format("top-1 agreement in quarter {} is {:.3f}, below {}", i + 1,
                                   quarters[i], gates.quarter_agreement));
  }
  if (largest_difference_ > gates.largest_difference) {
    failures.push_back(
        fmt::format("the largest difference, at position {}, is {:.4g}, above {:.3g}",
                    largest_position_, largest_difference_, gates.largest_difference));
  }
  return failures;
}

double Agreement::Top1Between(size_t first, size_t end) const {
  if (first == end) return 0;
  const auto count = std::count(agrees_.begin() + first, agrees_.begin() + end, true);
  return static_cast<double>(count) / static_cast<double>(end - first);
}

}  // namespace culet
