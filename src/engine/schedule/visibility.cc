#include "engine/schedule/visibility.h"

#include <algorithm>

namespace culet {

const PlacedMedia* MediaAt(std::span<const PlacedMedia> media, int position) {
  const auto item = std::ranges::upper_bound(media, position, {}, &PlacedMedia::end);
  return item != media.end() && item->position <= position ? &*item : nullptr;
}

Interval BlockAround(const ModelConfig& config, std::span<const PlacedMedia> media, int position) {
  const PlacedMedia* item = config.bidirectional_images ? MediaAt(media, position) : nullptr;
  if (item == nullptr || item->input->kind == MediaKind::kAudio) return {position, position + 1};
  return {item->position, item->end()};
}

PerKind<Interval> VisibleFrom(const ModelConfig& config, std::span<const PlacedMedia> media,
                              int position) {
  return {.sliding = {std::max(position - config.window + 1, 0),
                      BlockAround(config, media, position).end},
          .global = {0, position + 1}};
}

}  // namespace culet
