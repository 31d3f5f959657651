// Running one request for a person who watches: what `generate` and `chat` share.
#pragma once

#include <cstdint>

#include "cli/run/opened_model.h"
#include "engine/engine.h"
#include "engine/prompt/prompt_builder.h"
#include "engine/request/request_fields.h"

namespace culet {

Request MakeRequest(PreparedPrompt prompt, GenerationSettings settings, const OpenedModel& model);

enum class ReplyDisplay : uint8_t { kStreamed, kHidden };

// Shows the prompt's progress, streams the reply, and ends with notices and statistics. Stops early
// on Ctrl-C, given an InterruptScope, or when the output has lost its reader.
Reply RunAndShow(Engine& engine, Request request, ReplyDisplay display);

}  // namespace culet
