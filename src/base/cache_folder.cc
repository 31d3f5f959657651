#include "base/cache_folder.h"

#include "base/environment.h"

namespace culet {

std::filesystem::path CacheFolder() {
  using std::filesystem::path;
  if (path chosen = Environment("CULET_CACHE"); !chosen.empty()) {
    if (chosen == "off" || chosen == "0") return {};
    return chosen;
  }
  if (const path caches = Environment("XDG_CACHE_HOME"); !caches.empty()) return caches / "culet";
  if (const path home = Environment("HOME"); !home.empty()) return home / ".cache" / "culet";
  return {};
}

}  // namespace culet
