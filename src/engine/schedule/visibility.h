// Which positions a row sees. On 12B, 26B-A4B and 31B the slots of one picture or frame form a
// block, whose rows see one another on sliding layers. Every layer then needs the keys of the whole
// block first, so no step may hold only part of one.
#pragma once

#include <span>

#include "backend/step.h"
#include "checkpoint/model_config.h"
#include "media/media_input.h"

namespace culet {

// The item whose slots include `position`, or null. `media` is in order of position.
const PlacedMedia* MediaAt(std::span<const PlacedMedia> media, int position);

// The block that holds `position`; outside one, that position alone.
Interval BlockAround(const ModelConfig& config, std::span<const PlacedMedia> media, int position);

// The window cuts the past even inside a block, and nothing cuts the future inside it.
PerKind<Interval> VisibleFrom(const ModelConfig& config, std::span<const PlacedMedia> media,
                              int position);

}  // namespace culet
