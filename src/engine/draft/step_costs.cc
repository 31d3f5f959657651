#include "engine/draft/step_costs.h"

#include <algorithm>
#include <cmath>

namespace culet {
namespace {

constexpr double kLeastSlope = 0.02;
constexpr double kGreatestSlope = 2;
constexpr double kGuessedDraftShare = 0.04;
constexpr double kNoiseVariance = 0.03;  // Of one comparison.
constexpr double kDrift = 0.004;         // What a step adds to a variance, of its first value.
// A step that the system interrupted, or that touched new memory, must not count for much.
constexpr double kLargestDeviations = 1.5;
constexpr int kFirstComparisons = 3;
constexpr int kDraftPassMemory = 8;

}  // namespace

// A number of rows that was never compared follows the nearest that was.
double StepCosts::Departure(int rows) const {
  const auto count = static_cast<int>(entries_.size());
  for (int distance = 0; distance < std::max(count, rows); ++distance) {
    for (const int near : {rows - distance, rows + distance}) {
      if (near >= 1 && near < count && entries_[near].comparisons > 0) {
        return entries_[near].departure;
      }
    }
  }
  return 0;
}

double StepCosts::OfStep(int rows) const { return Line(rows) * std::exp(Departure(rows)); }

StepCosts::Entry& StepCosts::Touch(int rows) {
  Entry& entry = entries_[rows];
  entry.departure = Departure(rows);
  const auto age = static_cast<double>(steps_ - entry.compared_at);
  entry.variance = std::min(entry.variance + kDrift * kDepartureVariance * age, kDepartureVariance);
  entry.compared_at = steps_;
  ++entry.comparisons;
  return entry;
}

// A Kalman filter without covariances: the slope and the two steps' entries share the surprise by
// how little is known of each.
void StepCosts::Compare(int rows, double seconds) {
  Entry& before = Touch(last_rows_);
  Entry& now = Touch(rows);
  const double leverage = 1 / Line(last_rows_) - 1 / Line(rows);  // Of the slope's logarithm.
  const double slope_part = slope_variance_ * leverage * leverage;
  const double total = slope_part + now.variance + before.variance + kNoiseVariance;
  const double limit = kLargestDeviations * std::sqrt(total);
  const double error = std::clamp(
      std::log(seconds / last_seconds_ * OfStep(last_rows_) / OfStep(rows)), -limit, limit);
  slope_ = std::clamp(slope_ * std::exp(error * slope_variance_ * leverage / total), kLeastSlope,
                      kGreatestSlope);
  now.departure += error * now.variance / total;
  before.departure -= error * before.variance / total;
  slope_variance_ *= 1 - slope_part / total;
  now.variance *= 1 - now.variance / total;
  before.variance *= 1 - before.variance / total;
}

void StepCosts::RecordStep(int rows, double seconds) {
  if (!(seconds > 0)) return SkipStep();
  ++steps_;
  slope_variance_ = std::min(slope_variance_ + kDrift * kSlopeVariance, kSlopeVariance);
  if (rows >= std::ssize(entries_)) entries_.resize(rows + 1);
  if (last_rows_ != 0 && last_rows_ != rows) Compare(rows, seconds);
  last_rows_ = rows;
  last_seconds_ = seconds;
}

void StepCosts::RecordDraftPass(int rows, double seconds) {
  if (draft_share_ == 0) draft_share_ = kGuessedDraftShare;
  if (last_rows_ == 0 || !(seconds > 0)) return;
  const double share = seconds / last_seconds_ * OfStep(last_rows_) / OfStep(rows);
  draft_passes_ = std::min(draft_passes_ + 1, kDraftPassMemory);
  // An interruption only ever adds time, so a short pass is trusted further than a long one.
  draft_share_ *= std::pow(std::clamp(share / draft_share_, 0.02, 10.0), 1.0 / draft_passes_);
}

bool StepCosts::WantsSample(int rows) const {
  return last_rows_ != 0 && last_rows_ != rows &&
         (rows >= std::ssize(entries_) || entries_[rows].comparisons < kFirstComparisons);
}

}  // namespace culet
