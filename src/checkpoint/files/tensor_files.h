// The tensors of one or more files under the names they are stored by, whatever the container.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "tensor/tensor.h"

namespace culet {

using Shape = std::vector<int64_t>;  // Row-major: the contiguous dimension is the last.

// "[128, 704, 2816]"
std::string ShapeText(const Shape& shape);

// Fails, naming the tensor, unless the product leaves room to count its bytes.
int64_t ElementCount(std::string_view name, const Shape& shape);

struct StoredTensor {
  std::string name;
  std::string type;              // As its container calls it.
  std::optional<Format> format;  // Absent if Culet cannot decode that type.
  Shape shape;
  uint64_t offset = 0;  // From the start of the file's tensor data.
  uint64_t size = 0;    // In bytes; 0 if the type does not tell.

  // Set by TensorFiles::Add.
  const MappedFile* file = nullptr;
  const std::byte* data = nullptr;

  // Fails unless it has this shape, leading ones aside.
  void RequireShape(const Shape& expected) const;
  // Checks type and shape. All dimensions but the last become rows.
  Tensor View(const Shape& expected) const;
};

class TensorFiles {
 public:
  // Fails if a tensor passes the end of the file, overlaps another or has a name that is taken.
  void Add(std::shared_ptr<const MappedFile> file, uint64_t data_start,
           std::vector<StoredTensor> tensors);

  const StoredTensor* Find(std::string_view name) const;
  const std::map<std::string, StoredTensor, std::less<>>& tensors() const { return tensors_; }
  const std::vector<std::shared_ptr<const MappedFile>>& files() const { return files_; }

 private:
  std::map<std::string, StoredTensor, std::less<>> tensors_;
  std::vector<std::shared_ptr<const MappedFile>> files_;
};

}  // namespace culet
