// The tensors of a folder in Google's layout or MLX's.
#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "checkpoint/checkpoint.h"
#include "checkpoint/files/config_keys.h"
#include "checkpoint/files/tensor_files.h"

namespace culet {

// Binds the tensors that `checkpoint.config` calls for, and names the container. `config_json` is
// the whole of that file. Returns all that the files hold.
std::shared_ptr<const TensorFiles> BindFolderTensors(std::span<const std::filesystem::path> weights,
                                                     const ConfigKeys& config_json,
                                                     Checkpoint& checkpoint);

}  // namespace culet
