// The quantised matrices of a folder: MLX's, and those of compressed-tensors.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "checkpoint/files/config_keys.h"
#include "checkpoint/files/tensor_files.h"

namespace culet {

// What config.json says of quantisation. Bits and groups are left to the shapes, which settle them.
class FolderQuantisation {
 public:
  // `root` is the whole of that file. Fails on a method that Culet lacks.
  explicit FolderQuantisation(const ConfigKeys& root);

  // A view of `stored`, with its scales if it has any among `files`.
  Tensor Decode(const TensorFiles& files, const StoredTensor& stored, const Shape& shape) const;

 private:
  bool compressed_tensors_ = false;
  std::string mlx_mode_ = "affine";
  std::map<std::string, std::string, std::less<>> mlx_module_modes_;
};

}  // namespace culet
