// How closely our output must follow a record. docs/verification.md has the measurements.
#pragma once

#include "cli/verify/reference_record.h"

namespace culet {

struct Gates {
  double top1_agreement = 1;
  double quarter_agreement = 0;  // 0: quarters are not judged.
  double largest_difference = 0;
};

// `we_round`: our activations or keys have fewer bits than float32.
Gates GatesFor(const ReferenceRecord& record, const ReferenceCase& entry, bool we_round);

}  // namespace culet
