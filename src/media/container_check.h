// FFmpeg takes the early end of a file for its end, steps over damage to a container, and mostly
// ignores a second file after the first. Each would lose a part without a word.
#pragma once

#include <string_view>

#include "media/media_file.h"

namespace culet {

// Follows the chain of records of a file that FFmpeg gives to the demuxer `format`, and fails if it
// is truncated, damaged or joined. A size that a live recorder left open claims nothing.
// Unless `will_be_read_whole`, only the outline of a very large film is looked at.
void CheckContainer(const MediaFile& file, std::string_view format, bool will_be_read_whole);

}  // namespace culet
