#include "base/executable.h"

#ifdef __APPLE__
#include <mach-o/dyld.h>

#include <cstdint>
#include <string>
#endif

namespace culet {
namespace {

std::filesystem::path stated_executable_folder;

}  // namespace

void SetExecutableFolder(const std::filesystem::path& folder) { stated_executable_folder = folder; }

std::filesystem::path ExecutableFolder() {
  if (!stated_executable_folder.empty()) return stated_executable_folder;
#ifdef __APPLE__
  uint32_t size = 0;
  _NSGetExecutablePath(nullptr, &size);
  std::string path(size, '\0');
  _NSGetExecutablePath(path.data(), &size);
  return std::filesystem::canonical(path.c_str()).parent_path();
#else
  return std::filesystem::read_symlink("/proc/self/exe").parent_path();
#endif
}

}  // namespace culet
