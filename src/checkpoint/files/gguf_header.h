// Builds all that comes before the tensors' data in a GGUF file of version 3.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/files/tensor_files.h"

namespace culet {

class GgufHeader {
 public:
  void AddU32(std::string_view key, uint32_t value);
  void AddI32(std::string_view key, int32_t value);
  void AddF32(std::string_view key, float value);
  void AddBool(std::string_view key, bool value);
  void AddString(std::string_view key, std::string_view value);
  void AddList(std::string_view key, const std::vector<int32_t>& values);
  void AddList(std::string_view key, const std::vector<float>& values);
  void AddList(std::string_view key, const std::vector<bool>& values);
  void AddList(std::string_view key, const std::vector<std::string>& values);

  // The data must follow the header in this order, each tensor's padded to the default alignment.
  void AddTensor(std::string_view name, Format format, const Shape& shape);

  std::string Bytes() const;  // Padded likewise.
  uint64_t data_bytes() const { return data_bytes_; }

 private:
  void StartKey(std::string_view key, uint32_t type);
  void StartList(std::string_view key, uint32_t element_type, uint64_t count);

  std::string keys_;
  std::string tensors_;
  uint64_t key_count_ = 0;
  uint64_t tensor_count_ = 0;
  uint64_t data_bytes_ = 0;
};

}  // namespace culet
