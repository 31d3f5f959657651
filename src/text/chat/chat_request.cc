// Reads a chat-completions body into a ChatRequest.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/json_field.h"
#include "base/log.h"
#include "text/chat/chat.h"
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
    if (holder[key].value().is_null()) continue;
    std::string data = holder[key].String();
    if (!data.starts_with("data:")) data.insert(0, "data:;base64,");
    return data;
  }
  return {};
}

ContentPart::Detail ReadDetail(const JsonField& field) {
  const std::string detail = field.StringOr("auto");
  if (detail == "auto") return ContentPart::Detail::kAuto;
  if (detail == "low") return ContentPart::Detail::kLow;
  if (detail == "high" || detail == "original") return ContentPart::Detail::kHigh;
  field.Refuse("auto, low or high");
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

MediaOptions ReadMediaOptions(const JsonField& root) {
  MediaOptions options = {.fps = root["fps"].Number(kMinFps, kMaxFps),
                          .video_audio = root["video_audio"].BooleanOr(false)};
  if (const JsonField frames = root["max_frames"]; !frames.value().is_null()) {
    if (!frames.value().is_number_integer()) frames.Refuse("a whole number");
    options.max_frames = static_cast<int>(frames.Number(1, kMaxVideoFrames).value_or(0));
  }
  if (const JsonField tokens = root["image_tokens"]; !tokens.value().is_null()) {
    for (const int budget : kImageBudgets) {
      if (tokens.value() == budget) options.image_tokens = budget;
    }
    if (!options.image_tokens)
      tokens.Refuse(fmt::format("one of {}", fmt::join(kImageBudgets, ", ")));
  }
  return options;
}

// OpenAI's clients send the object as JSON text.
std::string ReadArguments(const JsonField& arguments) {
  if (!arguments.value().is_string()) return arguments.ObjectText();
  const std::string text = arguments.String();
  if (TrimSpace(text).empty()) return {};
  return JsonField(ParseJson(text, arguments.path()), arguments.path()).ObjectText();
}

ToolCall ReadCall(const JsonField& call) {
  const JsonField function = call["function"];
  return {call["id"].StringOr(""), function["name"].Name(), ReadArguments(function["arguments"])};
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

ChatMessage ReadMessage(const JsonField& field) {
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
  message.tool_calls = field["tool_calls"].List(ReadCall);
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

void ReadTemplateOptions(const JsonField& options, ChatRequest& request) {
  request.enable_thinking = options["enable_thinking"].BooleanOr(false);
  request.preserve_thinking = options["preserve_thinking"].BooleanOr(false);
  request.add_generation_prompt =
      options["add_generation_prompt"].BooleanOr(request.add_generation_prompt);
  for (const auto& [key, value] : options.value().get_ref<const Json::object_t&>()) {
    if (key == "enable_thinking" || key == "preserve_thinking" || key == "add_generation_prompt") {
      continue;
    }
    Warn("{}: {} means nothing to Gemma's chat format", options.path(), DumpJson(key));
  }
}

}  // namespace

ChatRequest ParseChatRequest(const Json& body) {
  const JsonField root(body, "");
  ChatRequest request;
  request.messages = root["messages"].List(ReadMessage);
  if (request.messages.empty()) root["messages"].Refuse("a list of at least one message");
  request.tools = root["tools"].List(ReadTool);
  request.add_generation_prompt = root["add_generation_prompt"].BooleanOr(true);
  request.media = ReadMediaOptions(root);
  const JsonField options = root["chat_template_kwargs"];
  if (!options.value().is_null()) ReadTemplateOptions(options, request);
  return request;
}

}  // namespace culet
