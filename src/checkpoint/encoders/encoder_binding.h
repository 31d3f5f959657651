// Finds each tensor of an encoder's table in a container's files, and undoes its layout.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "checkpoint/encoders/encoder_table.h"
#include "checkpoint/files/folder_quantisation.h"
#include "checkpoint/files/tensor_files.h"
#include "tensor/random_tensor.h"

namespace culet {

// The tensor that EncoderSpec::folder_name means, however the folder spells it; or null.
const StoredTensor* FindInFolder(const TensorFiles& files, std::string_view name);

EncoderWeights BindFolderEncoder(std::span<const EncoderSpec> specs,
                                 const std::filesystem::path& folder, const TensorFiles& files,
                                 const FolderQuantisation& quantisation);

EncoderWeights BindGgufEncoder(std::span<const EncoderSpec> specs,
                               const std::filesystem::path& path, const TensorFiles& files);

// Adds a tensor in our layout under its name, or a table of positions under its two.
void KeepEncoderTensor(const EncoderSpec& spec, const OwnedTensor& tensor, EncoderWeights& weights);

}  // namespace culet
