#include "hub/partial_file.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>
#include <vector>

#include "base/error.h"
#include "hub/names.h"

namespace culet::hub {
namespace {

constexpr size_t kHashChunkBytes = 1 << 20;

class Digest {
 public:
  explicit Digest(const EVP_MD* kind) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
    Check(context_ != nullptr && EVP_DigestInit_ex(context_.get(), kind, nullptr) == 1);
  }

  void Add(std::string_view bytes) {
    Check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
  }

  std::string FinishAsHex() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
    unsigned length = 0;
    Check(EVP_DigestFinal_ex(context_.get(), bytes.data(), &length) == 1);
    std::string hex;
    for (unsigned i = 0; i < length; ++i) hex += fmt::format("{:02x}", bytes[i]);
    return hex;
  }

 private:
  static void Check(bool succeeded) {
    if (!succeeded) Fail("OpenSSL could not compute the hash of a download");
  }

  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
};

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
  Digest digest(IsSha1(like) ? EVP_sha1() : EVP_sha256());
  if (IsSha1(like)) digest.Add(fmt::format("blob {}{}", size_, '\0'));
  std::vector<char> chunk(kHashChunkBytes);
  for (off_t offset = 0;;) {
    cancellation.ThrowIfRequested();
    const ssize_t count = pread(descriptor_, chunk.data(), chunk.size(), offset);
    if (count == 0) return digest.FinishAsHex();
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) FailTo("read");
    digest.Add({chunk.data(), static_cast<size_t>(count)});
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
