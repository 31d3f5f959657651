#pragma once

#include <filesystem>

namespace culet {

// Where Culet keeps what it can make again: CULET_CACHE, else culet/ in the user's cache folder.
// Empty if CULET_CACHE is "off", or the user has no home.
std::filesystem::path CacheFolder();

}  // namespace culet
