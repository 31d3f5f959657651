// Replies in the words of OpenAI's Responses API.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/json.h"
#include "server/core/answer.h"

namespace culet::server {

// The model knows only functions, and by one name each.
struct OfferedTool {
  std::string name;
  std::string group;       // Its namespace, or empty.
  bool is_custom = false;  // It takes free text, which the model gives as the argument `input`.
};

struct ResponseForm {
  std::map<std::string, OfferedTool> tools;  // By the name that the model sees.
  Json settings;                             // Of the request, which each response repeats.
};

std::unique_ptr<ReplyWriter> NewResponseWriter(const ApiCall& call, ResponseForm form);

}  // namespace culet::server
