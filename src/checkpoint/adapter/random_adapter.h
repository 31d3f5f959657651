// An adapter with random factors, for measuring speed.
#pragma once

#include <string>

#include "checkpoint/adapter/adapter.h"

namespace culet {

// As PEFT's "all-linear" has it: every matrix but the tables, the head and the experts.
Adapter RandomAdapter(const ModelConfig& config, int rank, std::string name = {});

}  // namespace culet
