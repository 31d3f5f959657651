#include "engine/draft/draft_planner.h"

#include <algorithm>

namespace culet {
namespace {

constexpr double kMemory = 0.93;  // What is left of the evidence after one more guess.
constexpr double kLeastWeight = 0.5;
// More drafts must promise this much of a token's time, since the costs are only estimates.
constexpr double kLeastGain = 0.015;
constexpr double kLeastRowCost = 0.01;  // Likewise: no row is taken to be free.
// The share of the time that goes to plans which seem worse, to learn whether they still are.
constexpr double kProbeShare = 0.005;
constexpr double kLeastProbePrice = 0.04;
constexpr int kProbeKinds = 3;

// That the offer's first `width` drafts are all accepted.
double Survival(const DraftOffer& offer, int width) {
  double chance = 1;
  for (int i = 0; i < width; ++i) chance *= offer.chances[i];
  return chance;
}

}  // namespace

void Acceptance::Record(bool right) {
  right_ = right_ * kMemory + (right ? 1 : 0);
  all_ = all_ * kMemory + 1;
}

void Acceptance::Age() {
  if (all_ < kLeastWeight) return;
  right_ *= kMemory;
  all_ *= kMemory;
}

double DraftPlanner::Rate(std::span<const DraftOffer> offers) const {
  const auto streams = static_cast<int>(offers.size());
  std::array<int, kMaxDraftWidth> pass_rows{};
  double tokens = streams;
  int drafts = 0;
  for (const DraftOffer& offer : offers) {
    for (int i = 0; i < offer.width; ++i, ++drafts) {
      tokens += Survival(offer, i + 1);
      ++pass_rows[i];
    }
  }
  double cost = std::max(costs_.OfStep(streams + drafts),
                         costs_.OfStep(streams) * (1 + kLeastRowCost * drafts / streams));
  for (const int rows : pass_rows) cost += rows > 0 ? costs_.OfDraftPass(rows) : 0;
  return tokens / cost;
}

void DraftPlanner::Grant(std::span<DraftOffer> offers, int count) const {
  for (DraftOffer& offer : offers) offer.width = 0;
  for (const int index : std::span(order_).first(count)) ++offers[index].width;
}

// Kernels take rows several at a time, so a draft that does not pay may lead to one that does:
// every count is tried.
void DraftPlanner::Plan(std::span<DraftOffer> offers, int spare_rows) {
  order_.clear();
  Grant(offers, 0);
  if (offers.empty() || costs_.WantsSample(static_cast<int>(offers.size()))) return;
  const auto next_chance = [](const DraftOffer& offer) {
    return offer.width < offer.most ? Survival(offer, offer.width + 1) : -1;
  };
  const double least_gain = 1 + kLeastGain / static_cast<double>(offers.size());
  double best_rate = Rate(offers);
  int best_count = 0;
  while (std::ssize(order_) < spare_rows) {
    const auto likeliest = std::ranges::max_element(offers, {}, next_chance);
    if (likeliest->width == likeliest->most) break;
    ++likeliest->width;
    order_.push_back(static_cast<int>(likeliest - offers.begin()));
    if (const double rate = Rate(offers); rate > best_rate * least_gain) {
      best_rate = rate;
      best_count = static_cast<int>(order_.size());
    }
  }
  Grant(offers, best_count);
  ProbeIfAffordable(offers, best_count, spare_rows);
}

bool DraftPlanner::Alter(std::span<DraftOffer> offers, int count, int spare_rows) const {
  if (next_probe_ != Probe::kWider) {
    if (count > 0) Grant(offers, next_probe_ == Probe::kPlain ? 0 : count - 1);
    return count > 0;
  }
  const auto idlest = std::ranges::max_element(offers, {}, [](const DraftOffer& offer) {
    return offer.width < offer.most ? offer.idle_steps : -1;
  });
  if (count == spare_rows || idlest->width == idlest->most) return false;
  ++idlest->width;
  return true;
}

void DraftPlanner::ProbeIfAffordable(std::span<DraftOffer> offers, int count, int spare_rows) {
  probe_credit_ = std::min(probe_credit_ + kProbeShare, 1.0);
  const double best_rate = Rate(offers);
  for (int tried = 0; tried < kProbeKinds; ++tried) {
    const bool altered = Alter(offers, count, spare_rows);
    if (altered) {
      const double price = std::max(1 - Rate(offers) / best_rate, kLeastProbePrice);
      if (price > probe_credit_) return Grant(offers, count);
      probe_credit_ -= price;
    }
    next_probe_ = static_cast<Probe>((static_cast<int>(next_probe_) + 1) % kProbeKinds);
    if (altered) return;
  }
}

}  // namespace culet
