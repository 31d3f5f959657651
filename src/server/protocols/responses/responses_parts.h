// Reads the parts of a message or a tool's output in OpenAI's Responses API.
#pragma once

#include "server/protocols/pieces.h"

namespace culet::server {

// `content` is a string, a list of parts, or null.
Parts ReadInputParts(const JsonField& content, Omissions& omissions);

// The outputs of OpenAI's own tools that hold media.
ContentPart ReadScreenshot(const JsonField& output, Omissions& omissions);
Parts ReadVideoExcerpt(const JsonField& output, Omissions& omissions);

}  // namespace culet::server
