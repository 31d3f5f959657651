#include "cli/terminal/input.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text_file.h"

namespace culet {
namespace {

// Not through /dev/stdin, which cannot be opened when the parent passed a socket.
std::string ReadStandardInput(bool says_if_silent = false) {
  constexpr int kPatienceMs = 1000;
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (true) {
    // It also waits for a pipe that its writer has made non-blocking.
    pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (poll(&input, 1, says_if_silent ? kPatienceMs : -1) == 0) {
      Notice(
          "waiting for standard input to end, since it is part of the prompt; --no-stdin leaves it "
          "unread");
      says_if_silent = false;
      continue;
    }
    const ssize_t count = read(STDIN_FILENO, block.data(), block.size());
    if (count == 0) break;
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (count < 0) Fail("cannot read standard input: {}", std::strerror(errno));
    bytes.append(block.data(), count);
    if (bytes.size() > kMaxTextFileBytes) {
      Fail("standard input holds more than the limit of {}", HumanBytes(kMaxTextFileBytes));
    }
  }
  return bytes;
}

}  // namespace

std::string ReadInput(const std::string& file) {
  if (file.empty()) FailWrongCall("a file's name is empty");
  return file == "-" ? DecodeText(ReadStandardInput(), InputName(file)) : ReadTextFile(file);
}

std::string ReadPipedInput() {
  struct stat input = {};
  if (fstat(STDIN_FILENO, &input) != 0) return {};
  if (!S_ISFIFO(input.st_mode) && !S_ISSOCK(input.st_mode) && !S_ISREG(input.st_mode)) return {};
  return DecodeText(ReadStandardInput(/*says_if_silent=*/true), InputName("-"));
}

std::string InputName(const std::string& file) { return file == "-" ? "standard input" : file; }

}  // namespace culet
