// Text of which only the ASCII characters mean something: headers, names and addresses.
#pragma once

#include <string>
#include <string_view>

namespace culet {

std::string LowerAscii(std::string_view text);
std::string_view TrimBlanks(std::string_view text);
// Leaves alone a '%' that two hexadecimal digits do not follow.
std::string DecodePercents(std::string_view text);

}  // namespace culet
