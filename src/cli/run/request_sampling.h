// How to generate: a request file's fields, and over them the command line's options.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "cli/options/arguments.h"
#include "engine/request/request_fields.h"

namespace culet {

// For the fields of a chat-completions body that nothing else reads: fails if one asks for several
// replies, and warns of an unknown one, naming `source`.
void CheckOtherFields(const nlohmann::ordered_json& body, const std::string& source);

// Replaces what the command line gives.
void ApplySampling(const SamplingArguments& arguments, GenerationSettings& settings);

}  // namespace culet
