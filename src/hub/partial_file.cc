#include "hub/partial_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/file_size_limit.h"
#include "base/hash.h"
#include "hub/names.h"

namespace culet::hub {
namespace {

constexpr size_t kHashChunkBytes = 1 << 20;

}  // namespace

PartialFile::PartialFile(std::filesystem::path path)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666)) {
  if (descriptor_ < 0) FailTo("create");
  size_ = std::max<off_t>(lseek(descriptor_, 0, SEEK_END), 0);
}

PartialFile::~PartialFile() {
  if (size_ == 0) unlink(path_.c_str());
  close(descriptor_);
}

void PartialFile::Append(std::string_view bytes) {
  CheckFileSizeLimit(path_, size_ + bytes.size());
  while (!bytes.empty()) {
    const ssize_t count =
        pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(size_));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) FailTo("write");
    bytes.remove_prefix(count);
    size_ += count;
  }
}

void PartialFile::Clear() {
  if (ftruncate(descriptor_, 0) != 0) FailTo("empty");
  size_ = 0;
}

std::string PartialFile::Hash(std::string_view like, const Cancellation& cancellation) const {
  Hasher digest(IsSha1(like) ? Hasher::Kind::kSha1 : Hasher::Kind::kSha256);
  if (IsSha1(like)) digest.Add(fmt::format("blob {}{}", size_, '\0'));
  std::vector<char> chunk(kHashChunkBytes);
  for (off_t offset = 0;;) {
    cancellation.ThrowIfRequested();
    const ssize_t count = pread(descriptor_, chunk.data(), chunk.size(), offset);
    if (count == 0) return digest.FinishAsHex();
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) FailTo("read");
    digest.Add(std::string_view(chunk.data(), count));
    offset += count;
  }
}

void PartialFile::Commit(const std::filesystem::path& destination) {
  if (fsync(descriptor_) != 0 && errno != EINVAL) FailTo("write");
  if (rename(path_.c_str(), destination.c_str()) != 0) FailTo("rename");
}

void PartialFile::FailTo(std::string_view action) const {
  const char* cause = std::strerror(errno);
  Fail("cannot {} {}: {}; HF_HOME chooses another place for downloads", action, path_.string(),
       cause);
}

}  // namespace culet::hub
