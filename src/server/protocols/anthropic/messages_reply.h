// Replies in the words of Anthropic's Messages API.
#pragma once

#include <memory>

#include "server/core/answer.h"

namespace culet::server {

std::unique_ptr<ReplyWriter> NewMessageWriter(const ApiCall& call, const Request& request);

}  // namespace culet::server
