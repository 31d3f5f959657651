#include "cli/terminal/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/environment.h"
#include "base/error.h"
#include "base/output_file.h"

namespace culet {
namespace {

int output_errno = 0;

int Descriptor(Stream stream) { return static_cast<int>(stream); }

}  // namespace

bool IsTerminal(Stream stream) { return isatty(Descriptor(stream)) == 1; }

bool IsCapableTerminal(Stream stream) {
  return IsTerminal(stream) && Environment("TERM") != "dumb";
}

int TerminalColumns(Stream stream) {
  winsize size = {};
  return ioctl(Descriptor(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void Write(Stream stream, std::string_view bytes) {
  if (stream != Stream::kOutput) {
    WriteAll(Descriptor(stream), std::as_bytes(std::span(bytes)));
  } else if (output_errno == 0) {
    output_errno = WriteAll(Descriptor(stream), std::as_bytes(std::span(bytes)));
  }
}

void WriteText(Stream stream, std::string_view text) {
  if (IsTerminal(stream)) {
    Write(stream, WithVisibleControls(text));
  } else {
    Write(stream, text);
  }
}

void WriteFaint(Stream stream, std::string_view text) {
  if (IsCapableTerminal(stream) && Environment("NO_COLOR").empty()) {
    Write(stream, fmt::format("\x1b[2m{}\x1b[0m", WithVisibleControls(text)));
  } else {
    WriteText(stream, text);
  }
}

std::string WithVisibleControls(std::string_view text) {
  std::string visible;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    const auto next = static_cast<uint8_t>(i + 1 < text.size() ? text[i + 1] : 0);
    if (byte == '\r') continue;                         // Nearly always half of a line end.
    if (byte == 0xC2 && next >= 0x80 && next < 0xA0) {  // U+0080 to U+009F
      visible += "\uFFFD";
      ++i;
    } else if (byte == 0x7F) {
      visible += "\u2421";
    } else if (byte < 0x20 && byte != '\n' && byte != '\t') {
      visible += {'\xE2', '\x90', static_cast<char>(0x80 + byte)};  // U+2400 + byte, its picture.
    } else {
      visible += text[i];
    }
  }
  return visible;
}

bool OutputEnded() { return output_errno != 0; }

void CheckOutput() {
  if (output_errno != 0 && output_errno != EPIPE) {
    Fail("cannot write to standard output: {}", std::strerror(output_errno));
  }
}

}  // namespace culet
