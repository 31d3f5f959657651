#pragma once

#include "cli/options/arguments.h"

namespace culet {

// `culet info --image`: the size that a model gives a picture, and its tokens, from configs alone.
void PrintImageInfo(const Arguments& arguments);

}  // namespace culet
