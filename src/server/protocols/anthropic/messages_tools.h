// Reads the tools of Anthropic's Messages API.
#pragma once

#include "server/protocols/pieces.h"
#include "server/protocols/tool_set.h"

namespace culet::server {

// Returns false if it replaces another of its name. One that cannot be offered is noted.
bool DefineAnthropicTool(const JsonField& tool, ToolSet& tools, Omissions& omissions);

// Follows a block of the type tool_addition or tool_removal.
void ChangeAnthropicTools(const JsonField& block, ToolSet& tools, Omissions& omissions);

}  // namespace culet::server
