// The size that a picture is given, and the soft tokens of pictures and sound, from sizes alone.
#pragma once

#include <cstdint>

namespace culet {

struct Size {
  int width = 0;
  int height = 0;

  int64_t pixels() const { return int64_t{width} * height; }
  bool operator==(const Size&) const = default;
};

struct Fit {
  Size size;
  int tokens = 0;  // Without the two markers around them.
};

// Gemma 4: as many squares of 48 pixels as `budget` allows, in the shape of `source`.
Fit FitToBudget(Size source, int budget);

// Qwen3.5's, as its preprocessor's config gives it.
struct AreaRule {
  int token_side = 0;  // The patch's side times the merge size.
  int64_t min_pixels = 0;
  int64_t max_pixels = 0;
};
inline constexpr int kMaxAreaRuleRatio = 200;  // Of the sides. The rule refuses more.

Fit FitToArea(Size source, const AreaRule& rule);

int ConformerTokens(int64_t samples);
int RawAudioTokens(int64_t samples);

}  // namespace culet
