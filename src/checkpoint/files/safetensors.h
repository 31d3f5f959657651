// The safetensors container: a JSON header, then the tensors' bytes.
#pragma once

#include <filesystem>
#include <string>

#include "checkpoint/files/tensor_files.h"

namespace culet {

// Adds a file's tensors to `files`. Returns its metadata's "format" ("pt", "mlx"), if any.
std::string ReadSafetensors(const std::filesystem::path& path, TensorFiles& files);

}  // namespace culet
