// Python's str.strip, str.lower and str.upper, which the chat template reaches through Jinja.
// Bytes that are not UTF-8 are kept as they are. The version of Unicode is utf8proc's.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace culet {

// Python's len().
int64_t CountCharacters(std::string_view text);

std::string_view TrimSpace(std::string_view text);

// Unlike Python, tells a word's final sigma by its immediate neighbours alone.
std::string ToLower(std::string_view text);

std::string ToUpper(std::string_view text);

}  // namespace culet
