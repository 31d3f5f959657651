#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "cli/arguments.h"

namespace culet {

// Fills what the command line left unset from a chat-completions body. A field that asks for what
// Culet cannot do is an error, and an unknown field gets a warning that names `source`.
void ReadRequestSampling(const nlohmann::ordered_json& body, const std::string& source,
                         SamplingArguments& sampling);

}  // namespace culet
