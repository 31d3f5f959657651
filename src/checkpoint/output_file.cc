#include "checkpoint/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/memory.h"

namespace culet {

OutputFile::OutputFile(std::filesystem::path path, uint64_t expected_bytes)
    : path_(std::move(path)), partial_(fmt::format("{}.partial-{}", path_.string(), getpid())) {
  std::error_code error;
  const uint64_t room =
      std::filesystem::space(path_.has_parent_path() ? path_.parent_path() : ".", error).available;
  if (!error && room < expected_bytes) {
    Fail("{} will take {}, but its disk has {} free; make room, or choose another folder",
         path_.string(), HumanBytes(expected_bytes), HumanBytes(room));
  }
  unlink(partial_.c_str());  // A killed run's, in a container where each has the same number.
  file_ = open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file_ < 0) FailWithErrno();
}

OutputFile::~OutputFile() {
  close(file_);
  if (!finished_) unlink(partial_.c_str());
}

void OutputFile::FailWithErrno() const {
  const int cause = errno;
  Fail("cannot write {}: {}", path_.string(), std::generic_category().message(cause));
}

void OutputFile::Write(std::span<const std::byte> bytes) {
  written_ += bytes.size();
  while (!bytes.empty()) {
    const ssize_t count = write(file_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) FailWithErrno();
    bytes = bytes.subspan(std::max<ssize_t>(count, 0));
  }
}

void OutputFile::Finish() {
  if (fsync(file_) != 0 || std::rename(partial_.c_str(), path_.c_str()) != 0) FailWithErrno();
  finished_ = true;
}

}  // namespace culet
