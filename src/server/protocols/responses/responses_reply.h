// Replies in the words of OpenAI's Responses API.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/json.h"
#include "server/core/answer.h"

namespace culet::server {

// The kind of item that a call becomes. A custom tool takes free text, which the model gives as the
// argument `input`.
enum class CallForm : uint8_t { kFunction, kCustom, kShell, kLocalShell, kApplyPatch, kToolSearch };

// Opens the `encrypted_content` of a compaction item that Culet wrote. Plain text follows.
inline constexpr std::string_view kSummaryMark = "culet-summary:";

// The model knows only functions, and by one name each.
struct OfferedTool {
  std::string name;
  std::string group;  // Its namespace, or empty.
  CallForm form = CallForm::kFunction;
};

struct ResponseForm {
  std::map<std::string, OfferedTool> tools;  // By the name that the model sees.
  Json settings;                             // Of the request, which each response repeats.
  bool compacts = false;  // The reply's text is a summary, and becomes a compaction item.
};

std::unique_ptr<ReplyWriter> NewResponseWriter(const ApiCall& call, ResponseForm form);

}  // namespace culet::server
