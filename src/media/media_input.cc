#include "media/media_input.h"

#include <span>
#include <utility>

namespace culet {

std::shared_ptr<const MediaInput> MakeImageInput(MediaKind kind, Image image, int tokens) {
  Hasher hasher;
  hasher.Add("image").AddNumber(tokens).AddNumber(image.width).AddNumber(image.height);
  hasher.Add(std::span<const uint8_t>(image.pixels));
  return std::make_shared<const MediaInput>(MediaInput{
      .kind = kind, .image = std::move(image), .tokens = tokens, .digest = hasher.Finish()});
}

std::shared_ptr<const MediaInput> MakeAudioInput(std::vector<float> samples, int tokens) {
  Hasher hasher;
  hasher.Add("audio").AddNumber(tokens).Add(std::span<const float>(samples));
  return std::make_shared<const MediaInput>(MediaInput{.kind = MediaKind::kAudio,
                                                       .samples = std::move(samples),
                                                       .tokens = tokens,
                                                       .digest = hasher.Finish()});
}

}  // namespace culet
