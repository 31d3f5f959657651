// The limit that `ulimit -f` sets. A write beyond it raises SIGXFSZ, which ends a process by
// default. A library may not change its host's handlers, so every write to a file asks first.
#pragma once

#include <cstdint>
#include <filesystem>

namespace culet {

bool FitsFileSizeLimit(uint64_t bytes);
// Throws if a file may not have that many.
void CheckFileSizeLimit(const std::filesystem::path& path, uint64_t bytes);

}  // namespace culet
