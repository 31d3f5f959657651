// What a decoding step costs by its number of rows, and a pass of the drafter, as measured.
//
// A step's time drifts with the context and with whatever else the machine does. So only ratios are
// kept, and they are learnt from steps that follow one another. Costs lie near a line, whose slope
// every comparison teaches; kernels take rows in groups, so each number of rows may depart from it.
#pragma once

#include <cstdint>
#include <vector>

namespace culet {

class StepCosts {
 public:
  // A step of which every row wanted logits.
  void RecordStep(int rows, double seconds);
  // Any other step: the next one has nothing to be compared with.
  void SkipStep() { last_rows_ = 0; }
  void RecordDraftPass(int rows, double seconds);

  // Both in the same unit, which means nothing by itself.
  double OfStep(int rows) const;
  double OfDraftPass(int rows) const { return draft_share_ * OfStep(rows); }

  // Whether a step of `rows` now would give a comparison that is still lacking.
  bool WantsSample(int rows) const;

 private:
  // Of natural logarithms, before anything is measured.
  static constexpr double kSlopeVariance = 1.5;
  static constexpr double kDepartureVariance = 0.01;

  struct Entry {
    double departure = 0;  // From the line, as a logarithm.
    double variance = kDepartureVariance;
    int comparisons = 0;
    int64_t compared_at = 0;
  };

  double Line(int rows) const { return 1 + slope_ * (rows - 1); }
  double Departure(int rows) const;
  Entry& Touch(int rows);
  void Compare(int rows, double seconds);

  double slope_ = 0.2;  // Too low a first guess costs more than too high a one.
  double slope_variance_ = kSlopeVariance;
  std::vector<Entry> entries_;  // By rows.
  int64_t steps_ = 0;
  int last_rows_ = 0;
  double last_seconds_ = 0;
  double draft_share_ = 0;  // Of a step with as many rows. 0 until there has been a pass.
  int draft_passes_ = 0;
};

}  // namespace culet
