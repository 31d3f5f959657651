#include "media/byte_reader.h"

#include "base/error.h"

namespace culet {
namespace {

constexpr size_t kWindowBytes = 4096;

}  // namespace

void FailTruncated(const MediaFile& file) {
  Fail("{}: the file is truncated: its content goes on past its {} bytes; copy or save it again",
       file.name(), file.size());
}

void ByteReader::RequireSize(int64_t size) const {
  if (size > file_.size()) FailTruncated(file_);
}

uint8_t ByteReader::Byte(int64_t offset) {
  if (offset < start_ || offset >= start_ + std::ssize(window_)) {
    window_ = file_.Read(offset, kWindowBytes);
    start_ = offset;
    if (window_.empty()) FailTruncated(file_);
  }
  return window_[offset - start_];
}

int64_t ByteReader::Big(int64_t offset, int bytes) {
  int64_t value = 0;
  for (int i = 0; i < bytes; ++i) value = value << 8 | Byte(offset + i);
  return value;
}

int64_t ByteReader::Little(int64_t offset, int bytes) {
  int64_t value = 0;
  for (int i = 0; i < bytes; ++i) value |= int64_t{Byte(offset + i)} << 8 * i;
  return value;
}

bool ByteReader::Has(int64_t offset, std::string_view text) {
  if (offset + std::ssize(text) > size()) return false;
  for (const char c : text) {
    if (Byte(offset++) != static_cast<uint8_t>(c)) return false;
  }
  return true;
}

}  // namespace culet
