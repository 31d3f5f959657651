#pragma once

#include <filesystem>

namespace culet {

// The folder of the running program's file, with links followed.
std::filesystem::path ExecutableFolder();

}  // namespace culet
