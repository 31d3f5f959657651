// FFmpeg takes the early end of a file for its end, which would lose the rest without a word.
#pragma once

#include "media/media_file.h"

namespace culet {

// For MP4 and its kin, Matroska, WAV and its kin, AVI, Ogg and animated pictures: fails if the file
// is shorter than its own structure says. A size that a live recorder left open is no such claim.
// It also fails for a WAV file that holds more sound than it says.
void RefuseIfTruncated(const MediaFile& file);

}  // namespace culet
