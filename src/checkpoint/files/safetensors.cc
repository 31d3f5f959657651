#include "checkpoint/files/safetensors.h"

#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/files/model_file.h"

namespace culet {
namespace {

constexpr uint64_t kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

std::string_view HeaderText(std::string_view file) {
  if (file.starts_with("GGUF")) Fail("it is a GGUF file: give it the extension .gguf");
  if (file.size() <= kLengthBytes) {
    Fail("it is truncated after {} bytes; download it again", file.size());
  }
  uint64_t length = 0;
  std::memcpy(&length, file.data(), kLengthBytes);
  if (length > kMaxHeaderBytes) {
    Fail("it is not a safetensors file: it starts with \"{}\"", Excerpt(file.substr(0, 24)));
  }
  if (length > file.size() - kLengthBytes) {
    Fail("it is truncated: its header takes {} bytes, but the file has {}; download it again",
         length, file.size());
  }
  return file.substr(kLengthBytes, length);
}

Shape Numbers(const std::string& name, const Json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) Fail("tensor {} has no {}", Excerpt(name), key);
  Shape numbers;
  for (const Json& item : *list) {
    if (!item.is_number_integer() || item.get<int64_t>() < 0) {
      Fail("tensor {} has {} in its {}", Excerpt(name), Excerpt(DumpJson(item)), key);
    }
    numbers.push_back(item.get<int64_t>());
  }
  return numbers;
}

// 0 for a type that is never read.
int ElementBytes(const StoredTensor& tensor) {
  if (tensor.format) return BlockBytes(*tensor.format);
  if (tensor.type == "U32" || tensor.type == "I32") return 4;
  return tensor.type == "U8" ? 1 : 0;
}

StoredTensor ReadEntry(const std::string& name, const Json& entry) {
  const auto type = entry.find("dtype");
  if (type == entry.end() || !type->is_string()) Fail("tensor {} has no dtype", Excerpt(name));
  StoredTensor tensor = {name, type->get<std::string>(), {}, Numbers(name, entry, "shape")};
  const Shape range = Numbers(name, entry, "data_offsets");
  if (range.size() != 2 || range[1] < range[0]) {
    Fail("tensor {} has the impossible data_offsets {}", Excerpt(name), Excerpt(ShapeText(range)));
  }
  tensor.offset = range[0];
  tensor.size = range[1] - range[0];
  for (const Format format : {Format::kF32, Format::kF16, Format::kBf16}) {
    if (tensor.type == FormatName(format)) tensor.format = format;
  }
  if (const int element_bytes = ElementBytes(tensor); element_bytes > 0) {
    const uint64_t expected = ElementCount(name, tensor.shape) * element_bytes;
    if (tensor.size != expected) {
      Fail("tensor {} has {} bytes, but {} {} takes {}", Excerpt(name), tensor.size, tensor.type,
           Excerpt(ShapeText(tensor.shape)), expected);
    }
  }
  return tensor;
}

}  // namespace

std::string ReadSafetensors(const std::filesystem::path& path, TensorFiles& files) {
  auto file = OpenModelFile(path);
  const std::string_view text = InFile(path, [&] { return HeaderText(file->text()); });
  const Json header = ParseJson(text, "the header of " + path.string());
  std::vector<StoredTensor> tensors;
  std::string format;
  InFile(path, [&] {
    if (!header.is_object()) Fail("it is not a safetensors file: its header is no JSON object");
    for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
      if (name != "__metadata__") {
        tensors.push_back(ReadEntry(name, entry));
      } else if (entry.contains("format") && entry["format"].is_string()) {
        format = entry["format"].get<std::string>();
      }
    }
  });
  files.Add(std::move(file), kLengthBytes + text.size(), std::move(tensors));
  return format;
}

}  // namespace culet
