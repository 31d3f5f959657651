#include "cli/terminal/input.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "base/memory.h"
#include "base/text_file.h"

namespace culet {
namespace {

// Not through /dev/stdin, which cannot be opened when the parent passed a socket.
std::string ReadStandardInput() {
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (std::feof(stdin) == 0) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), stdin));
    if (std::ferror(stdin) != 0) Fail("cannot read standard input: {}", std::strerror(errno));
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

std::string InputName(const std::string& file) { return file == "-" ? "standard input" : file; }

}  // namespace culet
