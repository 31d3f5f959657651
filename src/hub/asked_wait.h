// How long a server that refuses a request asks to be left alone.
#pragma once

#include <chrono>

#include "hub/http.h"

namespace culet::hub {

// From RateLimit if that names a spent quota on a 429, else from Retry-After; else zero.
std::chrono::seconds AskedWait(const HubResponse& response);

}  // namespace culet::hub
