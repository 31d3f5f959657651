// What can be wrong where the chain of a container's records stops.
#pragma once

#include <cstdint>
#include <string_view>

#include "media/byte_reader.h"

namespace culet {

// How these files start.
inline constexpr std::string_view kAsfMark = "\x30\x26\xB2\x75\x8E\x66\xCF\x11";
inline constexpr std::string_view kMxfMark =
    "\x06\x0E\x2B\x34\x02\x05\x01\x01\x0D\x01\x02\x01\x01\x02";

// For the end of a container. Tags and a phone's notes may follow it, but no other media file.
void RefuseIfAnotherFollows(ByteReader& bytes, int64_t end);
// For a stream that has no container, and whose end is therefore known only roughly.
void RefuseIfAnotherStartsWithin(const MediaFile& file, int64_t start, int64_t end);

[[noreturn]] void FailBroken(const MediaFile& file, int64_t at);

// For a place where a record should be, and none is. Only a short tag at the file's end passes.
void RefuseBreak(ByteReader& bytes, int64_t at);

// A download that broke off may have its full size, in zeros.
bool EndsInZeros(const MediaFile& file);
void RefuseIfEndsInZeros(const MediaFile& file);

}  // namespace culet
