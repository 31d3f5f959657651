#pragma once

#include <string>

namespace culet {

// The decoded text of a file, or of standard input for "-".
std::string ReadInput(const std::string& file);

// The text of a pipe, socket or file on standard input, to its end. Nothing for a terminal or
// another device. If no text comes for a second, it says what it waits for.
std::string ReadPipedInput();

// What to call it in a message.
std::string InputName(const std::string& file);

}  // namespace culet
