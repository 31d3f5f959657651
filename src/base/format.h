// fmt::format and fmt::print, from the lightest header that declares them.
#pragma once

// Up to fmt 10 that is core.h, which compiles much faster than format.h. Version 11 split it,
// and left fmt::format out of the lighter part, base.h.
#if __has_include(<fmt/base.h>)
#include <fmt/format.h>
#else
#include <fmt/core.h>
#endif
