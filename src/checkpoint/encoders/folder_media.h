// The encoders of a Gemma 4 folder, as config.json and processor_config.json describe them.
#pragma once

#include <memory>

#include "checkpoint/checkpoint.h"
#include "checkpoint/files/config_keys.h"
#include "checkpoint/files/tensor_files.h"

namespace culet {

// Reads nothing yet. `files` is null where the folder is only described.
std::shared_ptr<MediaSource> FolderMedia(const Checkpoint& checkpoint,
                                         const ConfigKeys& config_json,
                                         std::shared_ptr<const TensorFiles> files);

}  // namespace culet
