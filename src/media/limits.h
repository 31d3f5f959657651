// What is refused as too large. docs/media.md lists these.
#pragma once

#include <cstdint>

namespace culet {

inline constexpr int64_t kMaxPicturePixels = 210'000'000;  // Phones' cameras reach 200 million.
// A JPEG of more is decoded scaled down, and so not to the reference's very pixels.
inline constexpr int64_t kMaxExactJpegPixels = 70'000'000;
// The resize takes over 100 bytes for each pixel of a side, however thin the picture is.
inline constexpr int kMaxPictureSide = 1'000'000;
inline constexpr int64_t kMaxFramePixels = int64_t{8192} * 8192;
inline constexpr int64_t kMaxPictureBytes = int64_t{512} << 20;
inline constexpr int64_t kMaxPipedBytes = int64_t{1} << 30;

inline constexpr int kMaxVideoHours = 24;
inline constexpr int kMaxPromptAudioMinutes = 30;  // Of one recording. A transcription has none.
inline constexpr int kMinSampleRate = 1000;
inline constexpr int kMaxSampleRate = 768'000;

inline constexpr int kMaxDrawnPages = 100;    // Taken from one document.
inline constexpr int kMaxTextPages = 10'000;  // The same, if they are not drawn.
inline constexpr int kMaxDocumentPages = 1'000'000;
inline constexpr int64_t kMaxDocumentTextBytes = int64_t{16} << 20;  // Of the pages that are taken.
inline constexpr int64_t kMaxDocumentBytes = int64_t{512} << 20;
inline constexpr int kMaxPopplerSeconds = 60;  // For each run of one of its programs.

inline constexpr int kMaxMediaParts = 512;  // In one prompt.

}  // namespace culet
