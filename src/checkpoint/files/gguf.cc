#include "checkpoint/files/gguf.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/files/gguf_format.h"
#include "checkpoint/files/model_file.h"

namespace culet {
namespace {

using namespace gguf_format;

constexpr uint64_t kMaxKeys = 1 << 14;
constexpr uint64_t kMaxTensors = 1 << 18;
constexpr uint64_t kMaxArrayElements = 1 << 24;
constexpr uint64_t kMaxListElements = 1 << 16;  // In all the arrays that are copied to Gguf::keys.
constexpr int kMaxArrayNesting = 8;
constexpr uint32_t kMaxRank = 8;
constexpr int kMaxAlignment = 1 << 24;

constexpr uint64_t kValueBytes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};  // By ValueType.

// Known only so that an error can name them.
constexpr std::pair<uint32_t, std::string_view> kOtherTypes[] = {
    {9, "Q8_1"},   {15, "Q8_K"},  {16, "IQ2_XXS"}, {17, "IQ2_XS"}, {18, "IQ3_XXS"},
    {19, "IQ1_S"}, {21, "IQ3_S"}, {22, "IQ2_S"},   {24, "I8"},     {25, "I16"},
    {26, "I32"},   {27, "I64"},   {28, "F64"},     {29, "IQ1_M"},  {34, "TQ1_0"},
    {35, "TQ2_0"}, {40, "NVFP4"}, {41, "Q1_0"},    {42, "Q2_0"},   {43, "F8_E4M3"},
};

class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  std::string_view Take(uint64_t size) {
    if (size > rest_.size()) {
      Fail("it is truncated or damaged: its header goes on past the end; download it again");
    }
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  template <typename T>
  T Read() {
    T value;
    const std::string_view bytes = Take(sizeof(T));
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  std::string_view String() { return Take(Read<uint64_t>()); }

  template <typename T = uint64_t>
  T Count(uint64_t limit, std::string_view of) {
    const auto count = Read<T>();
    if (count > limit)
      Fail("it is damaged: it declares {} {}, and the limit is {}", count, of, limit);
    return count;
  }

  uint32_t Type() {
    const auto type = Read<uint32_t>();
    if (type > kF64) Fail("it is damaged: a key has the unknown value type {}", type);
    return type;
  }

 private:
  std::string_view rest_;
};

// Hands the next number or boolean, in its own type, to `use`.
template <typename Use>
auto ReadNumber(Cursor& cursor, uint32_t type, Use use) {
  switch (type) {
    case kU8:
      return use(cursor.Read<uint8_t>());
    case kI8:
      return use(cursor.Read<int8_t>());
    case kU16:
      return use(cursor.Read<uint16_t>());
    case kI16:
      return use(cursor.Read<int16_t>());
    case kU32:
      return use(cursor.Read<uint32_t>());
    case kI32:
      return use(cursor.Read<int32_t>());
    case kF32:
      return use(cursor.Read<float>());
    case kU64:
      return use(cursor.Read<uint64_t>());
    case kI64:
      return use(cursor.Read<int64_t>());
    case kF64:
      return use(cursor.Read<double>());
    default:
      return use(cursor.Read<uint8_t>() != 0);
  }
}

Json ReadScalar(Cursor& cursor, uint32_t type) {
  if (type == kString) return cursor.String();
  return ReadNumber(cursor, type, [](auto number) { return Json(number); });
}

GgufArray ReadArray(Cursor& cursor, std::string_view key, int depth) {
  if (depth > kMaxArrayNesting) {
    Fail("the arrays of {} are nested more than {} deep", Excerpt(key), kMaxArrayNesting);
  }
  const uint32_t type = cursor.Type();
  const uint64_t count = cursor.Count(kMaxArrayElements, "elements in an array");
  const std::string_view start = cursor.rest();
  if (type == kString) {
    for (uint64_t i = 0; i < count; ++i) cursor.String();
  } else if (type == kArray) {
    for (uint64_t i = 0; i < count; ++i) ReadArray(cursor, key, depth + 1);
  } else {
    cursor.Take(count * kValueBytes[type]);
  }
  return {key, type, count, start.substr(0, start.size() - cursor.rest().size())};
}

Json ToList(const GgufArray& array) {
  Cursor cursor(array.bytes);
  Json list = Json::array();
  for (uint64_t i = 0; i < array.count; ++i) list.push_back(ReadScalar(cursor, array.element_type));
  return list;
}

void ReadKeys(Cursor& cursor, uint64_t count, Gguf& gguf) {
  Json::object_t keys;
  keys.reserve(count);
  std::set<std::string_view> seen;
  uint64_t list_elements = 0;
  for (uint64_t i = 0; i < count; ++i) {
    const std::string_view key = cursor.String();
    if (!seen.insert(key).second) Fail("it is damaged: the key {} occurs twice", Excerpt(key));
    const uint32_t type = cursor.Type();
    if (type != kArray) {
      keys.emplace_back(key, ReadScalar(cursor, type));
      continue;
    }
    const GgufArray array = ReadArray(cursor, key, 1);
    gguf.arrays.emplace(key, array);
    const bool per_token = key == "tokenizer.ggml.scores" || key == "tokenizer.ggml.token_type";
    if (per_token || kValueBytes[array.element_type] == 0) continue;
    list_elements += array.count;
    if (list_elements > kMaxListElements) {
      Fail("its keys, up to {}, list more than {} numbers", Excerpt(key), kMaxListElements);
    }
    keys.emplace_back(key, ToList(array));
  }
  gguf.keys = ConfigKeys(Json(std::move(keys)));
}

void SetType(uint32_t id, StoredTensor& tensor) {
  tensor.type = std::to_string(id);
  for (const auto& [other_id, name] : kOtherTypes) {
    if (other_id == id) tensor.type = name;
  }
  for (const auto& [format_id, format] : kFormats) {
    if (format_id != id) continue;
    tensor.format = format;
    tensor.type = FormatName(format);
  }
}

StoredTensor ReadTensorRecord(Cursor& cursor, uint64_t alignment) {
  StoredTensor tensor = {std::string(cursor.String())};
  tensor.shape.resize(cursor.Count<uint32_t>(kMaxRank, "dimensions in a tensor"));
  for (int64_t& size : tensor.shape) size = cursor.Read<int64_t>();
  std::ranges::reverse(tensor.shape);
  SetType(cursor.Read<uint32_t>(), tensor);
  tensor.offset = cursor.Read<uint64_t>();
  if (tensor.offset % alignment != 0) {
    Fail("it is damaged: tensor {} lies at offset {}, which is no multiple of {}",
         Excerpt(tensor.name), tensor.offset, alignment);
  }
  const int64_t elements = ElementCount(tensor.name, tensor.shape);
  if (!tensor.format) return tensor;
  const int block = BlockElements(*tensor.format);
  const int64_t cols = tensor.shape.empty() ? 1 : tensor.shape.back();
  if (cols % block != 0) {
    Fail("tensor {} has rows of {}, which are not whole {} blocks of {}", Excerpt(tensor.name),
         cols, tensor.type, block);
  }
  tensor.size = elements / block * BlockBytes(*tensor.format);
  return tensor;
}

void ReadSignature(Cursor& cursor) {
  if (!std::string_view("GGUF").starts_with(cursor.rest().substr(0, 4))) {
    Fail(
        "it is not a GGUF file: it starts with \"{}\"; a model is a GGUF file, or a folder of "
        "config.json and .safetensors files",
        Excerpt(cursor.rest().substr(0, 24)));
  }
  cursor.Take(4);
  const auto version = cursor.Read<uint32_t>();
  if (version == 3U << 24)
    Fail("it is a big-endian GGUF file; only little-endian ones can be read");
  if (version != 2 && version != 3) Fail("it has GGUF version {}; expected 2 or 3", version);
}

// Adds the part's tensors to `files`, and returns the rest of it.
Gguf ReadPart(const std::filesystem::path& path, TensorFiles& files) {
  auto file = OpenModelFile(path);
  Gguf part = {.path = path};
  std::vector<StoredTensor> tensors;
  const uint64_t data_start = InFile(path, [&] {
    Cursor cursor(file->text());
    ReadSignature(cursor);
    const uint64_t tensor_count = cursor.Count(kMaxTensors, "tensors");
    ReadKeys(cursor, cursor.Count(kMaxKeys, "keys"), part);
    const uint64_t alignment =
        part.keys.Int("general.alignment", {1, kMaxAlignment}, kDefaultAlignment);
    if (!std::has_single_bit(alignment)) {
      part.keys.Refuse("general.alignment", "must be a power of two");
    }
    for (uint64_t i = 0; i < tensor_count; ++i) {
      tensors.push_back(ReadTensorRecord(cursor, alignment));
    }
    const uint64_t header_bytes = file->text().size() - cursor.rest().size();
    return (header_bytes + alignment - 1) / alignment * alignment;
  });
  files.Add(std::move(file), data_start, std::move(tensors));
  return part;
}

constexpr IntRange kPartRange = {0, 65535};

Gguf ReadSplit(const std::filesystem::path& path, int count) {
  const std::optional<PartName> name = PartName::Parse(path);
  if (!name || name->count != count) {
    Fail("{} is one of {} parts, which must keep their names: *-00001-of-{:05}.gguf and so on",
         path.string(), count, count);
  }
  Gguf whole;
  TensorFiles files;
  for (int number = 1; number <= count; ++number) {
    const std::filesystem::path part_path = path.parent_path() / name->WithNumber(number);
    if (!IsPresent(part_path)) {
      Fail("{} is missing: download all {} parts into one folder", part_path.string(), count);
    }
    Gguf part = ReadPart(part_path, files);
    InFile(part_path, [&] { part.keys.Int("split.no", {number - 1, number - 1}); });
    if (number == 1) whole = std::move(part);
  }
  whole.files = std::move(files);
  return whole;
}

}  // namespace

std::vector<std::string> GgufArray::Strings() const {
  if (element_type != kString) Fail("{} must be an array of strings", key);
  Cursor cursor(bytes);
  std::vector<std::string> strings;
  strings.reserve(count);
  for (uint64_t i = 0; i < count; ++i) strings.emplace_back(cursor.String());
  return strings;
}

std::vector<float> GgufArray::Floats() const {
  if (kValueBytes[element_type] == 0) Fail("{} must be an array of numbers", key);
  Cursor cursor(bytes);
  std::vector<float> numbers(count);
  for (float& number : numbers) {
    number = ReadNumber(cursor, element_type, [](auto value) { return static_cast<float>(value); });
  }
  return numbers;
}

Gguf ReadGguf(const std::filesystem::path& path) {
  TensorFiles files;
  Gguf gguf = ReadPart(path, files);
  const int parts = InFile(path, [&] { return gguf.keys.Int("split.count", kPartRange, 1); });
  if (parts > 1) return ReadSplit(path, parts);
  gguf.files = std::move(files);
  return gguf;
}

}  // namespace culet
