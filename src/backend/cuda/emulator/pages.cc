#include "backend/cuda/emulator/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "backend/cuda/emulator/refusal.h"

namespace culet::cuda::emulator {
namespace {

constexpr size_t kGuardBytes = 1 << 20;
constexpr size_t kPatternBytes = 8 << 20;

// A file of unwritten bytes, which is mapped again and again, to be copied on write.
int CreatePattern() {
  const int file = memfd_create("culet-cuda-emulator", MFD_CLOEXEC);
  Require(file >= 0, api::kOutOfMemory, "memfd_create failed");
  const std::string piece(64 << 10, static_cast<char>(kUnwritten));
  for (size_t at = 0; at < kPatternBytes; at += piece.size()) {
    if (write(file, piece.data(), piece.size()) == std::ssize(piece)) continue;
    close(file);
    throw CallError{api::kOutOfMemory, "the host is out of memory"};
  }
  return file;
}

}  // namespace

bool IsUnwritten(const char* begin, const char* end) {
  if (begin == end) return true;
  return *begin == static_cast<char>(kUnwritten) && !std::memcmp(begin, begin + 1, end - begin - 1);
}

Pages::Pages(size_t at_least) {
  static const int pattern = CreatePattern();
  const size_t page = getpagesize();
  size_ = (at_least + page - 1) / page * page;
  const size_t reserved = size_ + 2 * kGuardBytes;
  constexpr int kFlags = MAP_PRIVATE | MAP_NORESERVE;
  void* const all = mmap(nullptr, reserved, PROT_NONE, kFlags | MAP_ANONYMOUS, -1, 0);
  Require(all != MAP_FAILED, api::kOutOfMemory, "the host is out of addresses");
  begin_ = static_cast<char*>(all) + kGuardBytes;
  for (size_t at = 0; at < size_; at += kPatternBytes) {
    if (mmap(begin_ + at, std::min(kPatternBytes, size_ - at), PROT_READ | PROT_WRITE,
             kFlags | MAP_FIXED, pattern, 0) == MAP_FAILED) {
      munmap(all, reserved);
      throw CallError{api::kOutOfMemory, "the host is out of mappings"};
    }
  }
}

Pages::~Pages() { munmap(begin_ - kGuardBytes, size_ + 2 * kGuardBytes); }

void Pages::SetAccessible(bool accessible) {
  if (accessible == accessible_) return;
  accessible_ = accessible;
  mprotect(begin_, size_, accessible ? PROT_READ | PROT_WRITE : PROT_NONE);
}

}  // namespace culet::cuda::emulator
