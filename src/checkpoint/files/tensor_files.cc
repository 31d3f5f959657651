#include "checkpoint/files/tensor_files.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "checkpoint/files/model_file.h"

namespace culet {
namespace {

constexpr int64_t kMaxElements = int64_t{1} << 48;

std::span<const int64_t> WithoutLeadingOnes(std::span<const int64_t> shape) {
  while (!shape.empty() && shape.front() == 1) shape = shape.subspan(1);
  return shape;
}

void CheckExtents(const MappedFile& file, uint64_t data_start, std::vector<StoredTensor>& tensors) {
  const uint64_t file_size = file.bytes().size();
  const uint64_t room = file_size - std::min(data_start, file_size);
  std::ranges::sort(tensors, {}, [](const StoredTensor& t) { return std::pair(t.offset, t.size); });
  uint64_t end = 0;
  for (const StoredTensor& tensor : tensors) {
    if (data_start > file_size || tensor.offset > room || tensor.size > room - tensor.offset) {
      Fail(
          "it is truncated: tensor {} takes {} bytes from offset {}, but there are only {} bytes "
          "of tensor data; download it again",
          Excerpt(tensor.name), tensor.size, tensor.offset, room);
    }
    if (tensor.offset < end) {
      Fail("it is damaged: tensor {} overlaps the one before; download it again",
           Excerpt(tensor.name));
    }
    end = tensor.offset + tensor.size;
  }
}

}  // namespace

std::string ShapeText(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

int64_t ElementCount(std::string_view name, const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count) || count > kMaxElements) {
      Fail("tensor {} has the impossible shape {}", Excerpt(name), Excerpt(ShapeText(shape)));
    }
  }
  return count;
}

void StoredTensor::RequireShape(const Shape& expected) const {
  if (!std::ranges::equal(WithoutLeadingOnes(shape), WithoutLeadingOnes(expected))) {
    Fail("{}: tensor {} has the shape {}, but the model's configuration calls for {}",
         file->path().string(), name, Excerpt(ShapeText(shape)), ShapeText(expected));
  }
}

Tensor StoredTensor::View(const Shape& expected) const {
  if (!format) {
    Fail(
        "{}: tensor {} has the unsupported type {}; use another quantisation of the model, such "
        "as Q4_0, Q4_K_M, Q8_0 or BF16",
        file->path().string(), name, Excerpt(type));
  }
  RequireShape(expected);
  const int64_t cols = expected.back();
  return {*format, ElementCount(name, shape) / cols, cols, data, {}, true};
}

void TensorFiles::Add(std::shared_ptr<const MappedFile> file, uint64_t data_start,
                      std::vector<StoredTensor> tensors) {
  InFile(file->path(), [&] { CheckExtents(*file, data_start, tensors); });
  for (StoredTensor& tensor : tensors) {
    if (const StoredTensor* earlier = Find(tensor.name)) {
      Fail("{}: tensor {} is there a second time; the first is in {}", file->path().string(),
           Excerpt(tensor.name), earlier->file->path().string());
    }
    tensor.file = file.get();
    tensor.data = file->bytes().data() + data_start + tensor.offset;
    tensors_.emplace(tensor.name, tensor);
  }
  files_.push_back(std::move(file));
}

const StoredTensor* TensorFiles::Find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

}  // namespace culet
