// What one media part of a message stands for in a prompt. It is measured first and decoded later,
// so that a prompt that is too long costs no decoding.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "media/media_file.h"
#include "media/media_input.h"
#include "media/sizes.h"
#include "media/subprocess.h"
#include "text/chat/chat.h"

namespace culet {

// Text, then a begin marker, `tokens` slots and an end marker.
struct MediaBlock {
  std::string before;
  MediaKind kind = MediaKind::kImage;
  int tokens = 0;
  std::shared_ptr<const MediaInput> input;  // Null until it is decoded.
};

struct MediaPart {
  std::vector<MediaBlock> blocks;
  std::string after;
  bool has_sound_track = false;
  // Fills in one block's input, and may correct its stamp. Blocks are decoded in order.
  std::function<void(size_t index, MediaBlock& block)> decode;
  size_t decoded_bytes = 0;  // What that adds, for all the blocks.
  size_t decoder_bytes = 0;  // What it takes besides, until it is let go.
  // Of a document.
  int pages = 0;
  bool has_text = false;
};

class MediaMeasurer {
 public:
  // Without `check_encoder` it does not ask whether the model can see.
  MediaMeasurer(const Checkpoint& checkpoint, const MediaOptions& options, bool check_encoder);

  MediaPart Picture(const MediaFile& file, ContentPart::Detail detail) const;
  MediaPart Document(const MediaFile& file, const ContentPart& given, ProgramWatch watch) const;
  MediaPart Video(const MediaFile& file, ContentPart::Detail detail) const;
  MediaPart Frames(const std::vector<MediaFile>& files, const ContentPart& given) const;
  // Only decoding tells the exact length of sound, so these leave nothing to decode. `reserve`,
  // which may be empty, is told of each piece's memory.
  MediaPart Sound(const MediaFile& file, const std::function<void(size_t)>& reserve) const;
  MediaBlock SoundPiece(std::vector<float> samples) const;

 private:
  int Budget(ContentPart::Detail detail, MediaKind kind) const;
  Fit FitPicture(const MediaFile& file, Size size, ContentPart::Detail detail,
                 MediaKind kind) const;
  int MaxFrames() const;

  const Checkpoint& checkpoint_;
  MediaOptions options_;
  bool check_encoder_;
};

}  // namespace culet
