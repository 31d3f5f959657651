// Choosing an instruction set at run time.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backend/cpu/kernel_table.h"

namespace culet::cpu {

// Those that this CPU runs, the best last.
std::vector<std::string> SupportedIsaNames();

CoreMaker ThisCoreMaker();

// The best for an empty name. Throws for one that is unknown or that this CPU cannot run.
const KernelTable& KernelsFor(std::string_view name, CoreMaker maker = ThisCoreMaker());

}  // namespace culet::cpu
