#pragma once

#include <cstdint>

namespace culet {

using TokenId = int32_t;

}  // namespace culet
