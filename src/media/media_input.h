// One item that an encoder turns into soft tokens: a picture, a video's frame, or a piece of sound.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/hash.h"

namespace culet {

inline constexpr int kAudioSampleRate = 16000;

// 8-bit RGB, [height, width, 3], with no padding.
struct Image {
  int width = 0;
  int height = 0;
  std::vector<uint8_t> pixels;

  bool operator==(const Image&) const = default;
};

enum class MediaKind : uint8_t { kImage, kVideoFrame, kAudio };

struct MediaInput {
  MediaKind kind = MediaKind::kImage;
  Image image;                 // Unless kAudio. Resized already: its sides are whole soft tokens.
  std::vector<float> samples;  // With kAudio. Mono at kAudioSampleRate, nominally in [-1, 1].
  int tokens = 0;              // The exact number of soft tokens.
  // Of the size and the pixels or samples, and so of the budget too. An image and a frame with
  // equal pixels have equal digests, as they have equal soft tokens.
  Digest digest{};
};

// These fill in the digest.
std::shared_ptr<const MediaInput> MakeImageInput(MediaKind kind, Image image, int tokens);
std::shared_ptr<const MediaInput> MakeAudioInput(std::vector<float> samples, int tokens);

// An item in a prompt: its soft tokens take the place of `input->tokens` ids from `position` on.
struct PlacedMedia {
  int position = 0;
  std::shared_ptr<const MediaInput> input;

  int end() const { return position + input->tokens; }
};

}  // namespace culet
