#include "cli/verify/gates.h"

#include <algorithm>

namespace culet {
namespace {

constexpr size_t kLongestShortCase = 9;

// Measured on the 12B in bfloat16, where rounding differences grow with length until two attention
// back ends of transformers itself agree on only 802 of 1,024 positions.
Gates RoundedGates(size_t tokens) {
  if (tokens == 1) return {.largest_difference = 0.3};
  if (tokens <= kLongestShortCase) return {.largest_difference = 0.9};
  return {.top1_agreement = 0.75, .quarter_agreement = 0.65, .largest_difference = 20};
}

// transformers forms rotation angles in float32, so its own error grows with the position. Both its
// attention back ends share that error, and right code has been up to 16 times their distance away.
Gates Float32Gates(size_t tokens, double noise) {
  const double largest = std::max(2e-4 + 2e-6 * static_cast<double>(tokens), 20 * noise);
  if (tokens <= kLongestShortCase) return {.largest_difference = largest};
  return {.top1_agreement = 0.98, .quarter_agreement = 0.9, .largest_difference = largest};
}

}  // namespace

Gates GatesFor(const ReferenceRecord& record, const ReferenceCase& entry, bool we_round) {
  const size_t tokens = entry.ids.size();
  Gates gates = RoundedGates(tokens);
  if (we_round) return gates;
  const double widest = gates.largest_difference;
  const double noise = entry.noise_floor ? entry.noise_floor->largest_difference : 0;
  if (record.is_float32) {
    gates = Float32Gates(tokens, noise);
  } else if (tokens > kLongestShortCase && noise > 0) {
    // All the rounding is the reference's, and the noise floor is a sample of it.
    gates.largest_difference = std::max(4 * noise, RoundedGates(1).largest_difference);
  }
  gates.largest_difference = std::min(gates.largest_difference, widest);
  return gates;
}

}  // namespace culet
