#include "media/tone_map.h"

#include <lcms2.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <vector>

namespace culet {
namespace {

using Light = std::array<float, 3>;  // Linear RGB: in cd/m² if HDR, else with white at 1.
using GamutMatrix = std::array<Light, 3>;

// Linear RGB to BT.709's. All have the white of D65.
constexpr GamutMatrix kFromBt709 = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
constexpr GamutMatrix kFromBt2020 = {{{1.660491F, -0.587641F, -0.072850F},
                                      {-0.124550F, 1.132900F, -0.008349F},
                                      {-0.018151F, -0.100579F, 1.118730F}}};
constexpr GamutMatrix kFromDisplayP3 = {
    {{1.224940F, -0.224940F, 0}, {-0.042057F, 1.042057F, 0}, {-0.019638F, -0.078636F, 1.098274F}}};

// In cd/m². Cameras put a white sheet at the second (BT.2408). Graded films, and ordinary ones that
// were converted, put it as low as the first.
constexpr float kLowestWhite = 100;
constexpr float kReferenceWhite = 203;

constexpr int kCurveSteps = 1 << 14;

// `function` from 0 to 1.
template <typename Value>
std::vector<Value> Tabulate(const auto& function) {
  std::vector<Value> table(kCurveSteps);
  for (int i = 0; i < kCurveSteps; ++i) {
    table[i] = static_cast<Value>(function(i / (kCurveSteps - 1.0)));
  }
  return table;
}

int StepOf(float share) { return static_cast<int>(std::min(share, 1.0F) * (kCurveSteps - 1)); }

// BT.2100, tables 4 and 5.
double PqToLight(double signal) {
  const double power = std::pow(signal, 1 / 78.84375);
  const double ratio = std::max(power - 0.8359375, 0.0) / (18.8515625 - 18.6875 * power);
  return 10000 * std::pow(ratio, 1 / 0.1593017578125);
}

double HlgToSceneLight(double signal) {
  if (signal <= 0.5) return signal * signal / 3;
  return (std::exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12;
}

double DisplayedLight(double signal, DisplayCurve curve) {
  if (curve == DisplayCurve::kFilm) return std::pow(signal, 2.4);
  return signal <= 0.04045 ? signal / 12.92 : std::pow((signal + 0.055) / 1.055, 2.4);
}

double SignalFor(double light, DisplayCurve curve) {
  if (curve == DisplayCurve::kFilm) return std::pow(light, 1 / 2.4);
  return light <= 0.0031308 ? 12.92 * light : 1.055 * std::pow(light, 1 / 2.4) - 0.055;
}

const GamutMatrix& MatrixOf(AVColorPrimaries primaries, bool is_hdr) {
  if (primaries == AVCOL_PRI_BT2020 || (is_hdr && primaries == AVCOL_PRI_UNSPECIFIED)) {
    return kFromBt2020;
  }
  return IsWideGamut(primaries) ? kFromDisplayP3 : kFromBt709;
}

// The light that a pixel stands for, with BT.709's primaries.
class LightMeter {
 public:
  LightMeter(AVColorTransferCharacteristic transfer, AVColorPrimaries primaries, DisplayCurve curve)
      : matrix_(MatrixOf(primaries, IsHdr(transfer))) {
    if (transfer == AVCOL_TRC_SMPTE2084) {
      linear_ = Tabulate<float>(PqToLight);
    } else if (transfer == AVCOL_TRC_ARIB_STD_B67) {
      linear_ = Tabulate<float>(HlgToSceneLight);
      // As on a display of 1,000 cd/m², whose gamma is 1.2.
      gains_ = Tabulate<float>([](double root) { return 1000 * std::pow(root * root, 0.2); });
    } else {
      linear_ = Tabulate<float>([=](double signal) { return DisplayedLight(signal, curve); });
    }
  }

  Light operator()(const uint16_t* rgb) const {
    constexpr int kPerStep = (1 << 16) / kCurveSteps;
    const float red = linear_[rgb[0] / kPerStep];
    const float green = linear_[rgb[1] / kPerStep];
    const float blue = linear_[rgb[2] / kPerStep];
    const float gain =
        gains_.empty()
            ? 1
            : gains_[StepOf(std::sqrt(0.2627F * red + 0.6780F * green + 0.0593F * blue))];
    Light light;
    for (int i = 0; i < 3; ++i) {
      const Light& row = matrix_[i];
      light[i] = gain * std::max(row[0] * red + row[1] * green + row[2] * blue, 0.0F);
    }
    return light;
  }

 private:
  GamutMatrix matrix_;
  std::vector<float> linear_;  // By signal.
  std::vector<float> gains_;   // HLG's, by the square root of luminance.
};

float Brightest(const Light& light) { return std::max({light[0], light[1], light[2]}); }

struct Exposure {
  float white = 1;
  float peak = 1;  // As a multiple of white.
};

// From the pixels, since what a file states of its peak is often absent or a mere default.
Exposure MeasureExposure(std::span<const uint16_t> rgb, const LightMeter& meter) {
  constexpr size_t kSamples = 1 << 15;
  const size_t step = 3 * ((rgb.size() / 3 / kSamples) | 1);  // Odd, so as not to follow columns.
  std::vector<float> levels;
  for (size_t i = 0; i < rgb.size(); i += step) levels.push_back(Brightest(meter(&rgb[i])));
  const auto exceeded_by_one_in = [&](ptrdiff_t count) {
    const auto place = levels.end() - 1 - std::ssize(levels) / count;
    std::ranges::nth_element(levels, place);
    return *place;
  };
  const float white = std::clamp(exceeded_by_one_in(100), kLowestWhite, kReferenceWhite);
  return {white, std::max(exceeded_by_one_in(1000) / white, 1.0F)};
}

// Levels up to the knee stay, and Reinhard's curve takes `peak` to 1. A peak of 1 changes nothing.
float RollOff(float level, float peak) {
  constexpr float kKnee = 0.5;
  if (level <= kKnee) return level;
  const float over = (level - kKnee) / (1 - kKnee);
  const float most = (peak - kKnee) / (1 - kKnee);
  return std::min(kKnee + (1 - kKnee) * over * (1 + over / (most * most)) / (1 + over), 1.0F);
}

}  // namespace

bool IsHdr(AVColorTransferCharacteristic transfer) {
  return transfer == AVCOL_TRC_SMPTE2084 || transfer == AVCOL_TRC_ARIB_STD_B67;
}

// A cinema's P3 differs from a display's only in its white, to which the eye adapts.
bool IsWideGamut(AVColorPrimaries primaries) {
  return primaries == AVCOL_PRI_BT2020 || primaries == AVCOL_PRI_SMPTE431 ||
         primaries == AVCOL_PRI_SMPTE432;
}

void ToneMap(std::span<const uint16_t> rgb, AVColorTransferCharacteristic transfer,
             AVColorPrimaries primaries, DisplayCurve curve, uint8_t* out) {
  const LightMeter meter(transfer, primaries, curve);
  const Exposure exposure = IsHdr(transfer) ? MeasureExposure(rgb, meter) : Exposure{};
  // By the square root of light, so that the steps are fine near black.
  const std::vector<uint8_t> signals = Tabulate<uint8_t>(
      [=](double root) { return std::lround(255 * SignalFor(root * root, curve)); });
  for (size_t i = 0; i < rgb.size(); i += 3) {
    const Light light = meter(&rgb[i]);
    // One factor for all three keeps the hue.
    const float brightest = Brightest(light);
    const float factor =
        brightest > 0 ? RollOff(brightest / exposure.white, exposure.peak) / brightest : 0;
    for (const float value : light) *out++ = signals[StepOf(std::sqrt(value * factor))];
  }
}

void ApplyIccProfile(std::string_view profile, Image& image) {
  using Profile = std::unique_ptr<void, decltype(&cmsCloseProfile)>;
  const Profile from(cmsOpenProfileFromMem(profile.data(), profile.size()), cmsCloseProfile);
  const Profile to(cmsCreate_sRGBProfile(), cmsCloseProfile);
  if (!from || !to) return;
  const std::unique_ptr<void, decltype(&cmsDeleteTransform)> transform(
      cmsCreateTransform(from.get(), TYPE_RGB_8, to.get(), TYPE_RGB_8, INTENT_PERCEPTUAL, 0),
      cmsDeleteTransform);
  if (!transform) return;
  uint8_t* pixels = image.pixels.data();
  cmsDoTransform(transform.get(), pixels, pixels, image.pixels.size() / 3);
}

}  // namespace culet
