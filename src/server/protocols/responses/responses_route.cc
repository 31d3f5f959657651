// Reads a request of OpenAI's Responses API. Nothing is stored, so each holds its whole history.
#include "base/log.h"
#include "server/protocols/agent_turn.h"
#include "server/protocols/responses/responses_reply.h"
#include "server/routes.h"

namespace culet::server {
namespace {

std::string QualifiedName(const std::string& group, const std::string& name) {
  return group.empty() ? name : group + "." + name;
}

// Of a call, or of a choice of tool.
std::string CalledName(const JsonField& item) {
  return QualifiedName(item["namespace"].StringOr(""), item["name"].Name());
}

ContentPart ReadInputMedia(const JsonField& part, ContentPart::Kind kind) {
  if (!part["file_id"].value().is_null()) {
    Fail("{}: this server stores no files; send a data URL", part["file_id"].path());
  }
  ContentPart media = {.kind = kind, .field = part.path()};
  if (kind == ContentPart::Kind::kImage) {
    media.text = part["image_url"].String();
  } else if (part["file_url"].value().is_null()) {
    media.text = AsDataUrl(part["file_data"].String());
  } else {
    media.text = part["file_url"].String();
  }
  const std::string detail = part["detail"].StringOr("auto");
  if (detail == "low") {
    media.detail = ContentPart::Detail::kLow;
  } else if (detail == "high" || detail == "original") {
    media.detail = ContentPart::Detail::kHigh;
  } else if (detail != "auto") {
    part["detail"].Refuse("auto, low or high");
  }
  return media;
}

Parts ReadInputParts(const JsonField& content) {
  Parts parts;
  if (content.value().is_string()) {
    AppendText(content.String(), parts);
    return parts;
  }
  for (const JsonField& part : content.Items()) {
    const std::string type = part["type"].String();
    if (type == "input_text" || type == "output_text") {
      AppendText(part["text"].String(), parts);
    } else if (type == "refusal") {
      AppendText(part["refusal"].String(), parts);
    } else if (type == "input_image") {
      parts.push_back(ReadInputMedia(part, ContentPart::Kind::kImage));
    } else if (type == "input_file") {
      parts.push_back(ReadInputMedia(part, ContentPart::Kind::kDocument));
    } else {
      part["type"].Refuse("input_text, output_text, input_image or input_file");
    }
  }
  return parts;
}

void ReadInputMessage(const JsonField& item, AgentTurn& turn) {
  const std::string role = item["role"].String();
  const JsonField content = item["content"];
  if (content.value().is_null()) content.Refuse("a string or a list of parts");
  if (role == "user") return turn.AddUser(ReadInputParts(content));
  if (role == "assistant") return turn.AddAnswer(content, ReadInputParts(content));
  if (role != "system" && role != "developer") {
    item["role"].Refuse("user, assistant, system or developer");
  }
  turn.AddSystem(content, ReadInputParts(content));
}

std::string ReadCallArguments(const JsonField& field) {
  const std::string text = field.String();
  if (TrimBlanks(text).empty()) return {};
  // A stream may have sent a call that was then cut off, and agents keep it in their history.
  if (!Json::accept(text)) {
    Warn("{}: they are not whole JSON, so the model sees the call with none", field.path());
    return {};
  }
  const Json arguments = ParseJson(text, field.path());
  return JsonField(arguments, field.path()).ObjectText();
}

void ReadInputItem(const JsonField& item, AgentTurn& turn) {
  const std::string type = item["type"].StringOr("message");
  if (type == "message") {
    ReadInputMessage(item, turn);
  } else if (type == "reasoning") {
    const JsonField texts = item[item["content"].value().empty() ? "summary" : "content"];
    for (const JsonField& part : texts.Items()) turn.AddReasoning(part["text"].String());
  } else if (type == "function_call") {
    turn.AddCall({item["call_id"].Name(), CalledName(item), ReadCallArguments(item["arguments"])});
  } else if (type == "custom_tool_call") {
    turn.AddCall(
        {item["call_id"].Name(), CalledName(item), DumpJson({{"input", item["input"].String()}})});
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    turn.AddResult(item["call_id"], ReadInputParts(item["output"]));
  } else if (type.ends_with("_call") || type.ends_with("_call_output")) {
    Warn("{}: an item of a hosted tool, '{:.60}', is left out", item.path(), type);
  } else {  // Such as a reference to what another server has stored.
    item["type"].Refuse("a message, reasoning, a tool call or its output");
  }
}

// `group` is the namespace that lists the tool, or null.
void ReadOfferedTool(const JsonField& tool, const JsonField* group, AgentTurn& turn,
                     ResponseForm& form) {
  const std::string type = tool["type"].String();
  if (type == "namespace" && group == nullptr) {
    for (const JsonField& member : tool["tools"].Items())
      ReadOfferedTool(member, &tool, turn, form);
    return;
  }
  if (type != "function" && type != "custom") {
    return Warn("{}: the hosted tool '{:.60}' is not offered, and is left out", tool.path(), type);
  }
  const OfferedTool offered = {tool["name"].Name(), group ? (*group)["name"].Name() : "",
                               type == "custom"};
  const std::string name = QualifiedName(offered.group, offered.name);
  if (!form.tools.emplace(name, offered).second)
    tool["name"].Refuse("a name that no other tool has");

  Parts description;
  if (group) AppendText((*group)["description"].StringOr(""), description);
  AppendText(tool["description"].StringOr(""), description);
  if (offered.is_custom && Member(tool["format"].value(), "type") == "grammar") {
    AppendText("The input follows this grammar:\n" + tool["format"]["definition"].String(),
               description);
    Warn("{}: the grammar is shown to the model, but not enforced", tool["format"].path());
  }
  static const Json kFreeText =
      ParseJson(R"({"type":"object","properties":{"input":{"type":"string"}},"required":["input"],)"
                R"("additionalProperties":false})",
                "");
  turn.AddTool(tool, name, description.empty() ? "" : description[0].text,
               offered.is_custom ? JsonField(kFreeText, tool.path()) : tool["parameters"],
               offered.is_custom || tool["strict"].BooleanOr(false));
}

void ReadResponseToolChoice(const JsonField& choice, AgentTurn& turn) {
  if (!choice.value().is_object()) return turn.Copy("tool_choice", choice);
  const std::string type = choice["type"].String();
  if (type != "function" && type != "custom") choice["type"].Refuse("function or custom");
  turn.RequireTool(choice["name"], CalledName(choice));
}

void ReadTextFormat(const JsonField& text, AgentTurn& turn) {
  if (text.value().is_null()) return;
  if (!text["verbosity"].value().is_null()) Warn("text.verbosity has no effect");
  const JsonField format = text["format"];
  if (Member(format.value(), "type") != "json_schema") return turn.Copy("response_format", format);
  turn.RequireSchema(format["schema"], format["strict"].BooleanOr(false));
}

void CheckIncluded(const JsonField& include) {
  for (const JsonField& item : include.Items()) {
    if (item.String() == "message.output_text.logprobs") {
      Fail("{}: log-probabilities are offered only by /v1/chat/completions", item.path());
    }
  }
}

Json RepeatedSettings(const Json& body) {
  Json settings = {
      {"parallel_tool_calls", true}, {"tool_choice", "auto"}, {"tools", Json::array()}};
  for (const char* name : {"instructions", "max_output_tokens", "metadata", "parallel_tool_calls",
                           "reasoning", "temperature", "text", "tool_choice", "tools", "top_p"}) {
    if (const Json& value = Member(body, name); !value.is_null()) settings[name] = value;
  }
  return settings;
}

}  // namespace

void ServeResponse(const std::shared_ptr<ApiCall>& call) {
  const Json body = TakeBody(*call, Body::kResponse);
  const JsonField root(body, "");
  AgentTurn turn(Body::kResponse, body, call->context);
  ResponseForm form;
  form.settings = RepeatedSettings(body);

  turn.AddSystem(root["instructions"], ReadInputParts(root["instructions"]));
  if (const JsonField input = root["input"]; input.value().is_string()) {
    turn.AddUser(ReadInputParts(input));
  } else {
    for (const JsonField& item : input.Items()) ReadInputItem(item, turn);
  }
  for (const JsonField& tool : root["tools"].Items()) ReadOfferedTool(tool, nullptr, turn, form);
  ReadResponseToolChoice(root["tool_choice"], turn);
  ReadTextFormat(root["text"], turn);
  CheckIncluded(root["include"]);
  if (const JsonField reasoning = root["reasoning"]; !reasoning.value().is_null()) {
    turn.Copy("reasoning_effort", reasoning["effort"]);
  }
  turn.Copy("max_tokens", root["max_output_tokens"]);
  turn.Start(call, [form = std::move(form)](const ApiCall& ready, const Request& /*request*/) {
    return NewResponseWriter(ready, form);
  });
}

}  // namespace culet::server
