#include "base/file_size_limit.h"

#include <sys/resource.h>

#include <limits>

#include "base/error.h"
#include "base/memory.h"

namespace culet {
namespace {

uint64_t LargestFileBytes() {
  rlimit limit = {};
  const bool is_set = getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  return is_set ? limit.rlim_cur : std::numeric_limits<uint64_t>::max();
}

}  // namespace

bool FitsFileSizeLimit(uint64_t bytes) { return bytes <= LargestFileBytes(); }

void CheckFileSizeLimit(const std::filesystem::path& path, uint64_t bytes) {
  if (FitsFileSizeLimit(bytes)) return;
  Fail("cannot write {}: it would pass the limit of {} on a file's size; raise that with ulimit -f",
       path.string(), HumanBytes(LargestFileBytes()));
}

}  // namespace culet
