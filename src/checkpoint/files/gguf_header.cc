#include "checkpoint/files/gguf_header.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "checkpoint/files/gguf_format.h"

namespace culet {
namespace {

using namespace gguf_format;

template <typename T>
void Append(std::string& bytes, T number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof(T));
}

void AppendString(std::string& bytes, std::string_view text) {
  Append<uint64_t>(bytes, text.size());
  bytes += text;
}

uint32_t TypeId(Format format) {
  for (const auto& [id, known] : kFormats) {
    if (known == format) return id;
  }
  Fail("GGUF has no type for {}", FormatName(format));
}

}  // namespace

void GgufHeader::StartKey(std::string_view key, uint32_t type) {
  ++key_count_;
  AppendString(keys_, key);
  Append(keys_, type);
}

void GgufHeader::StartList(std::string_view key, uint32_t element_type, uint64_t count) {
  StartKey(key, kArray);
  Append(keys_, element_type);
  Append(keys_, count);
}

void GgufHeader::AddU32(std::string_view key, uint32_t value) {
  StartKey(key, kU32);
  Append(keys_, value);
}

void GgufHeader::AddI32(std::string_view key, int32_t value) {
  StartKey(key, kI32);
  Append(keys_, value);
}

void GgufHeader::AddF32(std::string_view key, float value) {
  StartKey(key, kF32);
  Append(keys_, value);
}

void GgufHeader::AddBool(std::string_view key, bool value) {
  StartKey(key, kBool);
  Append<uint8_t>(keys_, value ? 1 : 0);
}

void GgufHeader::AddString(std::string_view key, std::string_view value) {
  StartKey(key, kString);
  AppendString(keys_, value);
}

void GgufHeader::AddList(std::string_view key, const std::vector<int32_t>& values) {
  StartList(key, kI32, values.size());
  for (const int32_t value : values) Append(keys_, value);
}

void GgufHeader::AddList(std::string_view key, const std::vector<float>& values) {
  StartList(key, kF32, values.size());
  for (const float value : values) Append(keys_, value);
}

void GgufHeader::AddList(std::string_view key, const std::vector<bool>& values) {
  StartList(key, kBool, values.size());
  for (const bool value : values) Append<uint8_t>(keys_, value ? 1 : 0);
}

void GgufHeader::AddList(std::string_view key, const std::vector<std::string>& values) {
  StartList(key, kString, values.size());
  for (const std::string& value : values) AppendString(keys_, value);
}

void GgufHeader::AddTensor(std::string_view name, Format format, const Shape& shape) {
  ++tensor_count_;
  AppendString(tensors_, name);
  Append(tensors_, static_cast<uint32_t>(shape.size()));
  for (size_t i = shape.size(); i > 0; --i) Append(tensors_, shape[i - 1]);
  Append(tensors_, TypeId(format));
  Append(tensors_, data_bytes_);
  const uint64_t bytes = ElementCount(name, shape) / BlockElements(format) * BlockBytes(format);
  data_bytes_ += RoundUp(bytes, kDefaultAlignment);
}

std::string GgufHeader::Bytes() const {
  std::string bytes = "GGUF";
  Append<uint32_t>(bytes, 3);
  Append(bytes, tensor_count_);
  Append(bytes, key_count_);
  bytes.append(keys_).append(tensors_);
  bytes.resize(RoundUp(bytes.size(), kDefaultAlignment));
  return bytes;
}

}  // namespace culet
