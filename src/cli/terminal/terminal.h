// Standard output and standard error, which may be terminals, files or pipes that close early.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "base/format.h"

namespace culet {

enum class Stream : uint8_t { kInput = 0, kOutput = 1, kError = 2 };

bool IsTerminal(Stream stream);
// Whether it is a terminal that understands escape sequences.
bool IsCapableTerminal(Stream stream);
int TerminalColumns(Stream stream);

// Unbuffered. Never throws, so that the engine's callbacks may use it; see OutputEnded().
void Write(Stream stream, std::string_view bytes);
// For text that we did not write. A terminal gets it through WithVisibleControls().
void WriteText(Stream stream, std::string_view text);
// The same, faint on a terminal unless NO_COLOR is set.
void WriteFaint(Stream stream, std::string_view text);

template <typename... Args>
void Print(fmt::format_string<Args...> format, Args&&... args) {
  WriteText(Stream::kOutput, fmt::format(format, std::forward<Args>(args)...));
}

// Replaces each control character but newline and tab by a symbol that a terminal only shows.
std::string WithVisibleControls(std::string_view text);

// Whether standard output has failed or lost its reader, so that further work is wasted.
bool OutputEnded();
// Throws if standard output failed. A reader that left is no failure.
void CheckOutput();

}  // namespace culet
