// Decides how many tokens each request drafts in a step: as many as give the most tokens a second,
// by the acceptance and the costs that were measured. That may be none.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "engine/draft/step_costs.h"
#include "engine/request/request.h"

namespace culet {

// The share of recent guesses that were right.
class Acceptance {
 public:
  explicit Acceptance(double guess = 0.6) : right_(guess * kGuessWeight) {}

  double rate() const { return right_ / all_; }
  void Record(bool right);
  // For a step without a guess. The rate stays, but the next guess moves it further.
  void Age();

 private:
  static constexpr double kGuessWeight = 1;  // Light, so that a few wrong guesses overturn it.

  double right_;
  double all_ = kGuessWeight;
};

// What one request could draft.
struct DraftOffer {
  int most = 0;
  std::array<double, kMaxDraftWidth> chances{};  // Of each draft, if those before it are right.
  int idle_steps = 0;                            // Since it last drafted.
  int width = 0;                                 // The answer.
};

class DraftPlanner {
 public:
  // `offers` has every request that decodes in the step; together they may add `spare_rows`.
  void Plan(std::span<DraftOffer> offers, int spare_rows);

  StepCosts& costs() { return costs_; }

 private:
  enum class Probe : uint8_t { kWider, kPlain, kNarrower };

  // Tokens for a unit of cost, at the offers' present widths.
  double Rate(std::span<const DraftOffer> offers) const;
  // Gives the offers the first `count` drafts of `order_`.
  void Grant(std::span<DraftOffer> offers, int count) const;
  // Alters the best plan, of `count` drafts. Returns false if that kind of probe is impossible.
  bool Alter(std::span<DraftOffer> offers, int count, int spare_rows) const;
  void ProbeIfAffordable(std::span<DraftOffer> offers, int count, int spare_rows);

  StepCosts costs_;
  std::vector<int> order_;  // An offer's index for each draft, the likeliest to be accepted first.
  Probe next_probe_ = Probe::kWider;
  double probe_credit_ = 0;  // In steps.
};

}  // namespace culet
