#include "cli/cache_folder.h"

#include <cstdlib>

namespace culet {
namespace {

std::filesystem::path Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::filesystem::path CacheFolder() {
  if (auto chosen = Variable("CULET_CACHE"); !chosen.empty()) {
    if (chosen == "off" || chosen == "0") return {};
    return chosen;
  }
  if (const auto caches = Variable("XDG_CACHE_HOME"); !caches.empty()) return caches / "culet";
  if (const auto home = Variable("HOME"); !home.empty()) return home / ".cache" / "culet";
  return {};
}

}  // namespace culet
