#include "cli/run/downloads.h"

#include <memory>

#include "cli/terminal/interrupt.h"
#include "cli/terminal/progress.h"

namespace culet {

FetchOptions WatchDownload(bool deferred) {
  const auto bar = std::make_shared<ProgressBar>(ProgressBar::Unit::kBytes);
  const auto scope = deferred ? nullptr : std::make_shared<InterruptScope>();
  return {.progress = [bar](std::string_view file, uint64_t done,
                            uint64_t total) { bar->Update(file, done, total); },
          .cancelled = [scope] { return Interrupted(); }};
}

}  // namespace culet
