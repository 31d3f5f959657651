// The GGUF container, whatever model it holds.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/files/config_keys.h"
#include "checkpoint/files/tensor_files.h"

namespace culet {

// An array that is read from the mapped file only when it is wanted. Accessors check its type.
struct GgufArray {
  std::string_view key;
  uint32_t element_type = 0;
  uint64_t count = 0;
  std::string_view bytes;

  std::vector<std::string> Strings() const;
  std::vector<float> Floats() const;  // From any type of number.
};

struct Gguf {
  std::filesystem::path path;  // Of the first part, which has the keys.
  ConfigKeys keys;             // All but per-token arrays and arrays of strings or arrays.
  std::map<std::string, GgufArray, std::less<>> arrays;  // Every array.
  TensorFiles files;
};

// `path` is a whole file, or any part of a split one.
Gguf ReadGguf(const std::filesystem::path& path);

}  // namespace culet
