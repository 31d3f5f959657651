#include "engine/step_costs.h"

#include <algorithm>
#include <cmath>

namespace culet {
namespace {

constexpr double kGuessPerRow = 0.08;  // Of a one-row step, until something is measured.
constexpr double kGuessedDraftShare = 0.04;
// In units of a guess's variance: of one comparison, and what an entry gains with each step.
constexpr double kNoiseVariance = 0.5;
constexpr double kDriftVariance = 0.004;
// A step that the system interrupted, or that touched new memory, must not count for much.
constexpr double kLargestLogError = 0.5;
constexpr int kFirstComparisons = 3;
constexpr int kDraftPassMemory = 8;

double LogGuess(int rows) { return std::log(1 + kGuessPerRow * (rows - 1)); }

}  // namespace

// A number of rows that was never compared follows the nearest that was.
double StepCosts::OfStep(int rows) const {
  const auto count = static_cast<int>(entries_.size());
  for (int distance = 0; distance < std::max(count, rows); ++distance) {
    for (const int near : {rows - distance, rows + distance}) {
      if (near < 1 || near >= count || entries_[near].comparisons == 0) continue;
      return std::exp(entries_[near].log_cost + LogGuess(rows) - LogGuess(near));
    }
  }
  return std::exp(LogGuess(rows));
}

StepCosts::Entry& StepCosts::Touch(int rows) {
  Entry& entry = entries_[rows];
  entry.log_cost = std::log(OfStep(rows));
  const auto age = static_cast<double>(steps_ - entry.compared_at);
  entry.variance = std::min(entry.variance + kDriftVariance * age, 1.0);
  entry.compared_at = steps_;
  ++entry.comparisons;
  return entry;
}

// The two steps' entries share the surprise by how little is known of each.
void StepCosts::RecordStep(int rows, double seconds) {
  if (!(seconds > 0)) return SkipStep();
  ++steps_;
  if (rows >= std::ssize(entries_)) entries_.resize(rows + 1);
  if (last_rows_ != 0 && last_rows_ != rows) {
    Entry& before = Touch(last_rows_);
    Entry& now = Touch(rows);
    const double error =
        std::clamp(std::log(seconds / last_seconds_) - (now.log_cost - before.log_cost),
                   -kLargestLogError, kLargestLogError);
    const double total = now.variance + before.variance + kNoiseVariance;
    now.log_cost += error * now.variance / total;
    before.log_cost -= error * before.variance / total;
    now.variance *= 1 - now.variance / total;
    before.variance *= 1 - before.variance / total;
  }
  last_rows_ = rows;
  last_seconds_ = seconds;
}

void StepCosts::RecordDraftPass(int rows, double seconds) {
  if (draft_share_ == 0) draft_share_ = kGuessedDraftShare;
  if (last_rows_ == 0 || !(seconds > 0)) return;
  const double share = seconds / last_seconds_ * OfStep(last_rows_) / OfStep(rows);
  draft_passes_ = std::min(draft_passes_ + 1, kDraftPassMemory);
  draft_share_ *= std::pow(std::clamp(share / draft_share_, 0.2, 5.0), 1.0 / draft_passes_);
}

bool StepCosts::WantsSample(int rows) const {
  return last_rows_ != 0 && last_rows_ != rows &&
         (rows >= std::ssize(entries_) || entries_[rows].comparisons < kFirstComparisons);
}

}  // namespace culet
