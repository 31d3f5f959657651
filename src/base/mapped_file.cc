#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <system_error>

#include "base/error.h"

namespace culet {
namespace {

// The descriptor of each MappedFile, by its first byte.
std::map<const std::byte*, int, std::greater<>> descriptors;
std::shared_mutex descriptors_mutex;

void Advise(std::span<const std::byte> range, int advice) {
  if (range.empty()) return;
  static const auto page_bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t lead = reinterpret_cast<uintptr_t>(range.data()) % page_bytes;
  madvise(const_cast<std::byte*>(range.data() - lead), range.size() + lead, advice);
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) : path_(path) {
  // O_NONBLOCK, or opening a named pipe would wait for a writer.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) Fail("cannot open {}: {}", path.string(), std::generic_category().message(errno));
  struct stat status = {};
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(file);
    Fail("cannot open {}: it is not a regular file", path.string());
  }
  size_ = static_cast<size_t>(status.st_size);
#ifdef __APPLE__
  const timespec changed = status.st_ctimespec;
#else
  const timespec changed = status.st_ctim;
#endif
  identity_ = fmt::format("inode {}, {} bytes, changed {}.{:09}", status.st_ino, size_,
                          changed.tv_sec, changed.tv_nsec);
  void* mapping = size_ == 0 ? nullptr : mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file, 0);
  const int cause = errno;
  if (mapping == MAP_FAILED || mapping == nullptr) close(file);
  if (mapping == MAP_FAILED) {
    Fail("cannot map {}: {}", path.string(), std::generic_category().message(cause));
  }
  if (mapping == nullptr) return;
  data_ = static_cast<std::byte*>(mapping);
  descriptor_ = file;
  const std::lock_guard lock(descriptors_mutex);
  descriptors.emplace(data_, descriptor_);
}

MappedFile::~MappedFile() {
  if (data_ == nullptr) return;
  const std::lock_guard lock(descriptors_mutex);
  descriptors.erase(data_);
  munmap(data_, size_);
  close(descriptor_);
}

bool ReadMappedBytes(std::span<const std::byte> range, std::byte* out) {
  const std::shared_lock lock(descriptors_mutex);
  const auto file = descriptors.lower_bound(range.data());
  while (file != descriptors.end() && !range.empty()) {
    const ssize_t count = pread(file->second, out, range.size(), range.data() - file->first);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) break;
    range = range.subspan(count);
    out += count;
  }
  return range.empty();
}

void LoadMappedPages(std::span<const std::byte> range) {
#ifdef MADV_HUGEPAGE
  madvise(const_cast<std::byte*>(range.data()), range.size(), MADV_HUGEPAGE);
#endif
  for (size_t i = 0; i < range.size(); i += 4096) {
    [[maybe_unused]] const std::byte touched = *static_cast<const volatile std::byte*>(&range[i]);
  }
}

void DropMappedPages(std::span<const std::byte> range) { Advise(range, MADV_DONTNEED); }

void ExpectMappedBytes(std::span<const std::byte> range) { Advise(range, MADV_WILLNEED); }

}  // namespace culet
