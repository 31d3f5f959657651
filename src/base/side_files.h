// Tells a model's weights from the files that are published beside them, by their names alone: on
// the hub nothing else is known before a download.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace culet {

enum class FileRole : uint8_t {
  kModel,
  kProjector,
  kDrafter,  // Of Google's design.
  kOther,    // A drafter of another design, an adapter, an importance matrix, a vocabulary.
};

// One role for each of the relative paths, which lie in one folder or repository.
std::vector<FileRole> RolesOfFiles(const std::vector<std::string>& names);

// As PEFT and MLX name their adapters' weights.
bool IsAdapterName(std::string_view name);

}  // namespace culet
