#include "media/media_file.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/memory.h"
#include "media/limits.h"

namespace culet {

// A file is not mapped: what was read of a film would stay resident, and a file that shrinks would
// raise a signal.
struct MediaFile::Content {
  Content() = default;
  ~Content() {
    if (descriptor >= 0) close(descriptor);
  }
  Content(const Content&) = delete;
  Content& operator=(const Content&) = delete;

  std::string name;
  int64_t size = 0;
  int descriptor = -1;
  std::string bytes;         // If there is no descriptor.
  mutable std::mutex mutex;  // For the fingerprint.
  mutable std::optional<Digest> fingerprint;
};

namespace {

std::string ReadPipe(int descriptor, const std::string& name) {
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (true) {
    const ssize_t count = read(descriptor, block.data(), block.size());
    if (count == 0) return bytes;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) Fail("{}: cannot read it: {}", name, std::strerror(errno));
    if (std::ssize(bytes) + count > kMaxPipedBytes) {
      Fail("{}: a pipe may hold at most {}; save it as a file", name, HumanBytes(kMaxPipedBytes));
    }
    bytes.append(block.data(), count);
  }
}

// Takes both alphabets, with or without padding and line breaks, as clients send all of these.
// OpenSSL takes one form, and gets it a block at a time so that the text is not held twice.
std::string DecodeBase64(std::string_view text, const std::string& name) {
  constexpr std::string_view kAllowed =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_ \t\n\v\f\r";
  text = text.substr(0, text.find_last_not_of("= \t\r\n") + 1);
  std::string bytes;
  bytes.reserve(text.size() / 4 * 3 + 2);
  std::array<uint8_t, 4096> digits;
  std::array<uint8_t, digits.size() / 4 * 3> block;
  for (size_t at = 0; at < text.size();) {
    digits.fill('A');  // For padding.
    int count = 0;
    for (; at < text.size() && count < std::ssize(digits); ++at) {
      const char c = text[at];
      if (c != ' ' && (c < '\t' || c > '\r')) digits[count++] = c == '-' ? '+' : c == '_' ? '/' : c;
    }
    // It would read a '=' anywhere as zero.
    if (std::memchr(digits.data(), '=', count) != nullptr ||
        EVP_DecodeBlock(block.data(), digits.data(), (count + 3) / 4 * 4) < 0) {
      Fail("{}: expected base64, but its character {} is not", name,
           text.find_first_not_of(kAllowed) + 1);
    }
    bytes.append(reinterpret_cast<const char*>(block.data()), count * 3 / 4);
  }
  return bytes;
}

}  // namespace

MediaFile::MediaFile(std::shared_ptr<const Content> content) : content_(std::move(content)) {
  if (size() == 0) Fail("{}: the file is empty", name());
}

MediaFile MediaFile::Open(const std::filesystem::path& path) {
  if (path == "-") return FromBytes(ReadPipe(STDIN_FILENO, "standard input"), "standard input");
  auto content = std::make_shared<Content>();
  content->name = path.string();
  content->descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  struct stat status = {};
  if (content->descriptor < 0 || fstat(content->descriptor, &status) != 0) {
    Fail("{}: cannot open it: {}", content->name, std::strerror(errno));
  }
  if (S_ISDIR(status.st_mode)) Fail("{}: expected a file, found a folder", content->name);
  if (!S_ISREG(status.st_mode)) {
    return FromBytes(ReadPipe(content->descriptor, content->name), content->name);
  }
  content->size = status.st_size;
  return MediaFile(std::move(content));
}

MediaFile MediaFile::FromBytes(std::string bytes, std::string name) {
  auto content = std::make_shared<Content>();
  content->name = std::move(name);
  content->size = std::ssize(bytes);
  content->bytes = std::move(bytes);
  return MediaFile(std::move(content));
}

MediaFile MediaFile::FromDataUrl(std::string_view url, std::string name) {
  const size_t comma = url.find(',');
  if (comma == std::string_view::npos || !url.substr(0, comma).ends_with(";base64")) {
    Fail("{}: expected the form data:TYPE;base64,DATA", name);
  }
  std::string bytes = DecodeBase64(url.substr(comma + 1), name);
  return FromBytes(std::move(bytes), std::move(name));
}

const std::string& MediaFile::name() const { return content_->name; }

int64_t MediaFile::size() const { return content_->size; }

size_t MediaFile::ReadInto(int64_t offset, std::span<char> out) const {
  if (offset < 0 || offset >= size()) return 0;
  const size_t wanted = std::min<uint64_t>(out.size(), size() - offset);
  if (content_->descriptor < 0) return content_->bytes.copy(out.data(), wanted, offset);
  for (size_t done = 0; done < wanted;) {
    const ssize_t count = pread(content_->descriptor, out.data() + done, wanted - done,
                                static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) Fail("{}: cannot read it: {}", name(), std::strerror(errno));
    if (count == 0) Fail("{}: the file shrank while it was being read", name());
    done += count;
  }
  return wanted;
}

std::string MediaFile::Read(int64_t offset, size_t count) const {
  std::string bytes(std::min<uint64_t>(count, size()), '\0');
  bytes.resize(ReadInto(offset, bytes));
  return bytes;
}

const Digest& MediaFile::Fingerprint() const {
  constexpr int64_t kMaxHashedBytes = int64_t{128} << 20;
  constexpr int64_t kBlockBytes = 64 << 10;
  const std::lock_guard lock(content_->mutex);
  if (!content_->fingerprint) {
    Hasher hasher;
    struct stat status = {};
    if (size() > kMaxHashedBytes && fstat(content_->descriptor, &status) == 0) {
#ifdef __APPLE__
      const timespec changed = status.st_ctimespec;
#else
      const timespec changed = status.st_ctim;
#endif
      hasher.Add("inode").AddNumber(static_cast<int64_t>(status.st_dev));
      hasher.AddNumber(static_cast<int64_t>(status.st_ino)).AddNumber(size());
      hasher.AddNumber(changed.tv_sec).AddNumber(changed.tv_nsec);
    } else {
      hasher.Add("bytes");
      for (int64_t at = 0; at < size(); at += kBlockBytes) hasher.Add(Read(at, kBlockBytes));
    }
    content_->fingerprint = hasher.Finish();
  }
  return *content_->fingerprint;
}

bool IsDataUrl(std::string_view text) { return text.starts_with("data:"); }

}  // namespace culet
