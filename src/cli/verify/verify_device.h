// `verify --device X`: the user's model on their GPU, against the CPU.
#pragma once

#include "cli/options/arguments.h"

namespace culet {

// Prints the report, and then throws if the device missed a gate.
void VerifyDevice(const Arguments& arguments);

}  // namespace culet
