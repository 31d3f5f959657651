// What a user can do about a prompt that its media make too long.
#pragma once

#include <string>
#include <vector>

#include "engine/prompt/media_cache.h"
#include "text/chat/chat.h"

namespace culet {

// Adds to `remedies` those that would shorten this part, and are not there yet. `picture_budget` is
// that of a picture with no detail of its own.
void AddRemedies(const ContentPart& source, const DecodedMedia& media, int picture_budget,
                 std::vector<std::string>& remedies);

// "a, b, or c"
std::string AsAlternatives(const std::vector<std::string>& remedies);

}  // namespace culet
