#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <system_error>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace culet {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;

}  // namespace

Region::Region(size_t bytes) : mapped_bytes_(bytes + kHugePageBytes) {
  mapping_ = mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping_ == MAP_FAILED) {
    Fail("cannot reserve {} of memory: {}; free some, or use a smaller model or context",
         HumanBytes(bytes), std::generic_category().message(errno));
  }
  const auto address = reinterpret_cast<uintptr_t>(mapping_);
  data_ = static_cast<std::byte*>(mapping_) + (RoundUp(address, kHugePageBytes) - address);
#ifdef MADV_HUGEPAGE
  if (bytes >= kHugePageBytes) madvise(data_, bytes, MADV_HUGEPAGE);
#endif
}

Region::~Region() {
  if (mapping_ != nullptr) munmap(mapping_, mapped_bytes_);
}

Region::Region(Region&& other) noexcept { *this = std::move(other); }

Region& Region::operator=(Region&& other) noexcept {
  std::swap(mapping_, other.mapping_);
  std::swap(mapped_bytes_, other.mapped_bytes_);
  std::swap(data_, other.data_);
  return *this;
}

void Region::Discard(size_t offset, size_t bytes) {
  static const auto page_bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t begin = RoundUp(offset, page_bytes);
  const size_t end = (offset + bytes) / page_bytes * page_bytes;
  if (begin >= end) return;
#ifdef MADV_NOHUGEPAGE
  // Or the system would fill the hole again, to make a huge page of what lies around it.
  madvise(mapping_, mapped_bytes_, MADV_NOHUGEPAGE);
#endif
  madvise(data_ + begin, end - begin, MADV_DONTNEED);
}

std::string HumanBytes(size_t bytes) {
  const double kib = static_cast<double>(bytes) / 1024;
  if (kib < 1024) return fmt::format("{:.0f} KiB", kib);
  if (kib < 1024 * 1024) return fmt::format("{:.1f} MiB", kib / 1024);
  return fmt::format("{:.2f} GiB", kib / 1024 / 1024);
}

}  // namespace culet
