#pragma once

#include "hub/hub.h"

namespace culet {

// A DownloadWatcher: a progress bar and Ctrl-C, for as long as the result lives. A `deferred` one
// may be a server's, and so leaves signals as they are.
FetchOptions WatchDownload(bool deferred);

}  // namespace culet
