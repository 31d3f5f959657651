#include "base/output_file.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/file_size_limit.h"
#include "base/memory.h"

namespace culet {

int WriteAll(int descriptor, std::span<const std::byte> bytes) {
  constexpr size_t kMostAtOnce = size_t{1} << 30;  // macOS refuses 2 GiB.
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), std::min(bytes.size(), kMostAtOnce));
    if (written >= 0) {
      bytes = bytes.subspan(written);
    } else if (errno == EAGAIN) {
      pollfd waiting = {.fd = descriptor, .events = POLLOUT};
      poll(&waiting, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

// Not named by the process id, which threads share, and so may containers on one disk.
OutputFile::OutputFile(std::filesystem::path path, uint64_t expected_bytes, Readers readers)
    : path_(std::move(path)),
      partial_(fmt::format("{}.partial-{:08x}", path_.string(), std::random_device()())) {
  CheckFileSizeLimit(path_, expected_bytes);
  std::error_code error;
  const uint64_t room =
      std::filesystem::space(path_.has_parent_path() ? path_.parent_path() : ".", error).available;
  if (!error && room < expected_bytes) {
    Fail("{} will take {}, but its disk has {} free; make room, or choose another folder",
         path_.string(), HumanBytes(expected_bytes), HumanBytes(room));
  }
  file_ = open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
               readers == Readers::kOwner ? 0600 : 0666);
  if (file_ < 0) FailWith(errno);
}

OutputFile::~OutputFile() {
  close(file_);
  if (!finished_) unlink(partial_.c_str());
}

void OutputFile::FailWith(int cause) const {
  Fail("cannot write {}: {}", path_.string(), std::generic_category().message(cause));
}

void OutputFile::Write(std::span<const std::byte> bytes) {
  written_ += bytes.size();
  CheckFileSizeLimit(path_, written_);
  if (const int cause = WriteAll(file_, bytes)) FailWith(cause);
}

void OutputFile::Finish() {
  if (fsync(file_) != 0) FailWith(errno);
  FinishWithoutSync();
}

void OutputFile::FinishWithoutSync() {
  if (std::rename(partial_.c_str(), path_.c_str()) != 0) FailWith(errno);
  finished_ = true;
}

}  // namespace culet
