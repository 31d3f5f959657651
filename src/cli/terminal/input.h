#pragma once

#include <string>

namespace culet {

// The decoded text of a file, or of standard input for "-".
std::string ReadInput(const std::string& file);

// What to call it in a message.
std::string InputName(const std::string& file);

}  // namespace culet
