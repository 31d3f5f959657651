#include "frontend/chat_messages.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "text/unicode.h"

namespace culet {
namespace {

using Kind = ContentPart::Kind;

// A source as text, or in an object. OpenAI's "data" and "file_data" may be bare base64.
std::string ReadSource(const JsonField& holder) {
  if (holder.value().is_string()) return holder.String();
  for (const std::string_view key : {"url", "path"}) {
    if (!holder[key].value().is_null()) return holder[key].String();
  }
  for (const std::string_view key : {"data", "file_data"}) {
    if (!holder[key].value().is_null()) return AsDataUrl(holder[key].String());
  }
  return {};
}

// Clients give the source under the part's type, or directly in the part.
ContentPart ReadMediaPart(const JsonField& field, std::string_view type, Kind kind) {
  const JsonField nested = field[type];
  const JsonField& settings = nested.value().is_object() ? nested : field;
  ContentPart part = {.kind = kind, .field = field.path()};
  const JsonField detail = settings["detail"];
  part.detail = ReadDetail(detail.value().is_null() ? field["detail"] : detail);
  if (kind == Kind::kVideo && nested.value().is_array()) {
    part.frames = nested.List(ReadSource);
    if (part.frames.empty()) nested.Refuse("a list of at least one frame");
    part.frame_rate = field["fps"].Number(kMinFps, kMaxFps);
  } else {
    part.text = ReadSource(nested.value().is_null() ? field : nested);
  }
  return part;
}

ContentPart ReadPart(const JsonField& part) {
  constexpr std::pair<std::string_view, Kind> kMediaTypes[] = {
      {"image", Kind::kImage},       {"image_url", Kind::kImage},   {"audio", Kind::kAudio},
      {"input_audio", Kind::kAudio}, {"audio_url", Kind::kAudio},   {"video", Kind::kVideo},
      {"video_url", Kind::kVideo},   {"input_video", Kind::kVideo}, {"file", Kind::kDocument}};
  const std::string type = part["type"].StringOr("text");
  if (type == "text") return {Kind::kText, part["text"].String()};
  for (const auto& [name, kind] : kMediaTypes) {
    if (type == name) return ReadMediaPart(part, type, kind);
  }
  part["type"].Refuse("text, image_url, input_audio, audio_url, video_url or file");
}

ToolResponse ReadResponse(const JsonField& response) {
  return {response["name"].StringOr(""), DumpJson(response["response"].value())};
}

// The template writes any role, but the model has learnt only these.
std::string ReadRole(const JsonField& field) {
  constexpr std::string_view kRoles[] = {"system",    "developer", "user",
                                         "assistant", "model",     "tool"};
  std::string role = field.Name();
  if (std::ranges::count(kRoles, role) == 0) {
    Warn("{}: '{:.60}' is none of {}, so the model may misread its message", field.path(), role,
         fmt::join(kRoles, ", "));
  }
  return role;
}

ChatMessage ReadMessage(const JsonField& field, const RoutePolicy& policy) {
  ChatMessage message;
  message.role = ReadRole(field["role"]);
  const JsonField content = field["content"];
  if (content.value().is_string()) {
    message.parts.push_back({Kind::kText, content.String()});
  } else if (content.value().is_array()) {
    message.parts = content.List(ReadPart);
    message.content_is_list = true;
  } else if (message.role == "tool") {
    message.json_content = DumpJson(content.value());
  } else if (!content.value().is_null()) {
    content.Refuse("a string or a list of parts");
  }
  message.reasoning = field["reasoning"].StringOr("");
  if (message.reasoning.empty()) message.reasoning = field["reasoning_content"].StringOr("");
  for (const JsonField& call : field["tool_calls"].Items()) {
    const JsonField function = call["function"];
    message.tool_calls.push_back({call["id"].StringOr(""), function["name"].Name(),
                                  ReadArguments(function["arguments"], policy)});
  }
  message.tool_responses = field["tool_responses"].List(ReadResponse);
  message.tool_call_id = field["tool_call_id"].StringOr("");
  message.name = field["name"].StringOr("");
  return message;
}

Tool ReadTool(const JsonField& field) {
  if (field["type"].StringOr("function") != "function") field["type"].Refuse("\"function\"");
  const JsonField function = field["function"];
  Tool tool = {.name = function["name"].Name(), .parameters = function["parameters"].ObjectText()};
  // The template tells null from a missing member, and prints it as Python does.
  if (function.value().contains("description")) {
    tool.description = function["description"].StringOr("None");
  }
  if (function.value().contains("response")) tool.response = DumpJson(function["response"].value());
  return tool;
}

}  // namespace

void ReadMessages(const JsonField& messages, Conversation& conversation) {
  ChatRequest& chat = conversation.chat;
  for (const JsonField& message : messages.Items()) {
    chat.messages.push_back(ReadMessage(message, conversation.policy));
  }
  if (chat.messages.empty()) messages.Refuse("a list of at least one message");
  if (conversation.policy.files == FileAccess::kAnyPath) conversation.files.AddAll(chat);
}

void ReadTools(const JsonField& tools, Conversation& conversation) {
  for (const JsonField& tool : tools.Items()) {
    Tool read = ReadTool(tool);
    const JsonField function = tool["function"];
    conversation.AddTool(std::move(read), function["strict"].BooleanOr(false),
                         function["parameters"].path());
  }
}

void ReadTemplateOptions(const JsonField& options, Conversation& conversation) {
  constexpr std::pair<std::string_view, bool ChatRequest::*> kSwitches[] = {
      {"enable_thinking", &ChatRequest::enable_thinking},
      {"preserve_thinking", &ChatRequest::preserve_thinking},
      {"add_generation_prompt", &ChatRequest::add_generation_prompt}};
  for (const auto& [name, member] : kSwitches) {
    conversation.chat.*member = options[name].BooleanOr(conversation.chat.*member);
  }
  for (const auto& item : options.value().items()) {
    if (std::ranges::none_of(kSwitches, [&](const auto& one) { return one.first == item.key(); })) {
      Warn("{}: {} means nothing to Gemma's chat format", options.path(), DumpJson(item.key()));
    }
  }
}

ContentPart::Detail ReadDetail(const JsonField& detail) {
  const std::string name = detail.StringOr("auto");
  if (name == "auto") return ContentPart::Detail::kAuto;
  if (name == "low") return ContentPart::Detail::kLow;
  if (name == "high" || name == "original") return ContentPart::Detail::kHigh;
  detail.Refuse("auto, low or high");
}

std::string ReadArguments(const JsonField& arguments, const RoutePolicy& policy) {
  if (!arguments.value().is_string()) return arguments.ObjectText();
  const std::string text = arguments.String();
  if (TrimSpace(text).empty()) return {};
  // A stream may have sent a call that was then cut off, and agents keep it in their history.
  if (policy.keeps_cut_calls && !Json::accept(text)) {
    Warn("{}: they are not whole JSON, so the model sees the call with none", arguments.path());
    return {};
  }
  return JsonField(ParseJson(text, arguments.path()), arguments.path()).ObjectText();
}

std::string AsDataUrl(std::string data) {
  if (!IsDataUrl(data)) data.insert(0, "data:;base64,");
  return data;
}

}  // namespace culet
