#pragma once

#include <filesystem>

namespace culet {

// The folder of the running program's file, with links followed.
std::filesystem::path ExecutableFolder();

// In a library, the running program is someone else's. It names the folder of Culet's own, before
// anything asks for it.
void SetExecutableFolder(const std::filesystem::path& folder);

}  // namespace culet
