// HDR and wide-gamut colours, to those of the ordinary pictures that the model has learnt from.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "media/ffmpeg.h"
#include "media/media_input.h"

namespace culet {

// What ordinary values are shown through: BT.1886's power of 2.4, or sRGB's curve.
enum class DisplayCurve : uint8_t { kFilm, kPicture };

bool IsHdr(AVColorTransferCharacteristic transfer);
bool IsWideGamut(AVColorPrimaries primaries);

// From 16-bit RGB to as many 8-bit values with BT.709's primaries. Highlights are rolled off.
void ToneMap(std::span<const uint16_t> rgb, AVColorTransferCharacteristic transfer,
             AVColorPrimaries primaries, DisplayCurve curve, uint8_t* out);

// To sRGB. A profile that is damaged, or is not for RGB, changes nothing, as in viewers.
void ApplyIccProfile(std::string_view profile, Image& image);

}  // namespace culet
