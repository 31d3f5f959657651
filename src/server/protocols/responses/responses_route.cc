// Reads a request of OpenAI's Responses API. Nothing is stored, so each holds its whole history.
#include <fmt/ranges.h>

#include "base/log.h"
#include "frontend/chat_messages.h"
#include "frontend/history.h"
#include "frontend/output_fields.h"
#include "server/core/request_body.h"
#include "server/protocols/responses/responses_reply.h"
#include "server/routes.h"
#include "text/schema/python_value.h"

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
  media.detail = ReadDetail(part["detail"]);
  return media;
}

Parts ReadInputParts(const JsonField& content) {
  if (content.value().is_string()) return {TextPart(content.String())};
  Parts parts;
  for (const JsonField& part : content.Items()) {
    const std::string type = part["type"].String();
    if (type == "input_text" || type == "output_text") {
      parts.push_back(TextPart(part["text"].String()));
    } else if (type == "refusal") {
      parts.push_back(TextPart(part["refusal"].String()));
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

void ReadInputMessage(const JsonField& item, History& history) {
  const std::string role = item["role"].String();
  const JsonField content = item["content"];
  if (content.value().is_null()) content.Refuse("a string or a list of parts");
  if (role == "user") return history.AddUser(ReadInputParts(content));
  if (role == "assistant") return history.AddAnswer(content, ReadInputParts(content));
  if (role != "system" && role != "developer") {
    item["role"].Refuse("user, assistant, system or developer");
  }
  history.AddSystem(content, ReadInputParts(content));
}

void ReadInputItem(const JsonField& item, History& history) {
  const std::string type = item["type"].StringOr("message");
  if (type == "message") {
    ReadInputMessage(item, history);
  } else if (type == "reasoning") {
    const JsonField texts = item[item["content"].value().empty() ? "summary" : "content"];
    for (const JsonField& part : texts.Items()) history.AddReasoning(part["text"].String());
  } else if (type == "function_call") {
    history.AddCall({item["call_id"].Name(), CalledName(item), ReadArguments(item["arguments"])});
  } else if (type == "custom_tool_call") {
    history.AddCall(
        {item["call_id"].Name(), CalledName(item), DumpJson({{"input", item["input"].String()}})});
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    history.AddResult(item["call_id"], ReadInputParts(item["output"]));
  } else if (type.ends_with("_call") || type.ends_with("_call_output")) {
    Warn("{}: an item of a hosted tool, '{:.60}', is left out", item.path(), type);
  } else {  // Such as a reference to what another server has stored.
    item["type"].Refuse("a message, reasoning, a tool call or its output");
  }
}

std::string DescribeTool(const JsonField& tool, const JsonField* group) {
  std::vector<std::string> paragraphs = {group ? (*group)["description"].StringOr("") : "",
                                         tool["description"].StringOr("")};
  if (const JsonField format = tool["format"]; MemberOrNull(format.value(), "type") == "grammar") {
    paragraphs.push_back("The input follows this grammar:\n" + format["definition"].String());
    Warn("{}: the grammar is shown to the model, but not enforced", format.path());
  }
  std::erase(paragraphs, "");
  return fmt::format("{}", fmt::join(paragraphs, "\n\n"));
}

class ToolReader {
 public:
  ToolReader(Conversation& conversation, ResponseForm& form)
      : conversation_(conversation), form_(form) {}

  // `group` is the namespace that lists the tool, or null.
  void Read(const JsonField& tool, const JsonField* group = nullptr) {
    const std::string type = tool["type"].String();
    if (type == "namespace" && group == nullptr) {
      for (const JsonField& member : tool["tools"].Items()) Read(member, &tool);
      return;
    }
    if (type != "function" && type != "custom") {
      return Warn("{}: the hosted tool '{:.60}' is not offered, and is left out", tool.path(),
                  type);
    }
    const OfferedTool offered = {tool["name"].Name(), group ? (*group)["name"].Name() : "",
                                 type == "custom"};
    const JsonField schema = tool["parameters"];
    Tool read = {QualifiedName(offered.group, offered.name), DescribeTool(tool, group),
                 offered.is_custom ? kFreeTextSchema : schema.ObjectText()};
    if (!form_.tools.emplace(read.name, offered).second) {
      tool["name"].Refuse("a name that no other tool has");
    }
    // Each tool of a namespace repeats its name and description, so the body's size is no bound.
    text_bytes_ += read.name.size() + read.description.size();
    if (text_bytes_ > kMaxTextBytes) {
      Fail("tools: their names and descriptions come to more than {} bytes", kMaxTextBytes);
    }
    conversation_.AddTool(std::move(read), offered.is_custom || tool["strict"].BooleanOr(false),
                          schema.path());
  }

 private:
  Conversation& conversation_;
  ResponseForm& form_;
  size_t text_bytes_ = 0;
};

void ReadResponseToolChoice(const JsonField& choice, Conversation& conversation) {
  if (!choice.value().is_object()) return ChatField("tool_choice").Read(choice, conversation);
  const std::string type = choice["type"].String();
  if (type != "function" && type != "custom") choice["type"].Refuse("function or custom");
  RequireTool(choice["name"], CalledName(choice), conversation);
}

void ReadTextFormat(const JsonField& text, Conversation& conversation) {
  if (!text["verbosity"].value().is_null()) Warn("text.verbosity has no effect");
  const JsonField format = text["format"];
  if (MemberOrNull(format.value(), "type") != "json_schema") {
    return ChatField("response_format").Read(format, conversation);
  }
  RequireSchema(format["schema"], format["strict"].BooleanOr(false), conversation);
}

void ReadReasoning(const JsonField& reasoning, Conversation& conversation) {
  ChatField("reasoning_effort").Read(reasoning["effort"], conversation);
}

void CheckIncluded(const JsonField& include, Conversation& /*conversation*/) {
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
    if (const Json& value = MemberOrNull(body, name); !value.is_null()) settings[name] = value;
  }
  return settings;
}

}  // namespace

const BodyFields& ResponseFields() {
  constexpr const char* kObject = R"({"type":"object"})";
  static const BodyFields kFields = FieldsOf(
      BodyKind::kOther,
      {{StructuredField("input", "A user's text, or the whole conversation",
                        SchemaNamed("ResponseInput"))
            .Required()},
       {TextField("instructions", "The system prompt", kMaxTextBytes)},
       {CountField("max_output_tokens",
                   "Longest reply. Lowered to what fits, as the header Culet-Max-Tokens then says",
                   1),
        ChatField("max_tokens").store},
       {StructuredField("tools", "Hosted ones are left out, with a notice",
                        SchemaOfList("ResponseTool"))},
       {StructuredField("tool_choice", "auto, none, required, or a tool",
                        R"({"anyOf":[{"enum":["auto","none","required"]},{"type":"object"}]})")},
       {StructuredField("reasoning", "Its `effort` is a chat's `reasoning_effort`", kObject),
        ReadReasoning},
       {StructuredField("text", "Its `format` is text, json_object or json_schema", kObject),
        ReadTextFormat},
       {StructuredField("include", "Reasoning always comes as text",
                        R"({"type":"array","items":{"type":"string"}})"),
        CheckIncluded},
       ChatField("parallel_tool_calls"),
       ChatField("thinking_budget"),
       {UnsupportedField("previous_response_id")},
       {UnsupportedField("conversation")},
       {UnsupportedField("prompt")},
       {UnsupportedField("background", "false")},
       {UnsupportedField("top_logprobs", "0")},
       {ChoiceField("truncation",
                    "With `auto`, a conversation that does not fit loses its oldest turns",
                    {"auto", "disabled"}),
        [](const JsonField& mode, Conversation& asked) {
          asked.may_drop_old_turns = mode.value() == "auto";
        }}});
  return kFields;
}

void ServeResponse(const std::shared_ptr<ApiCall>& call) {
  TakenBody body = TakeBody(*call, ResponseFields());
  const JsonField root(body.json, "");
  Conversation& conversation = body.conversation;
  History history;
  history.AddSystem(root["instructions"], ReadInputParts(root["instructions"]));
  if (const JsonField input = root["input"]; input.value().is_string()) {
    history.AddUser(ReadInputParts(input));
  } else {
    for (const JsonField& item : input.Items()) ReadInputItem(item, history);
  }
  conversation.chat.messages = history.TakeMessages(root["input"]);
  ResponseForm form = {.settings = RepeatedSettings(body.json)};
  ToolReader reader(conversation, form);
  for (const JsonField& tool : root["tools"].Items()) reader.Read(tool);
  ReadResponseToolChoice(root["tool_choice"], conversation);
  AnswerConversation(call, std::move(conversation), "input",
                     [form = std::move(form)](const ApiCall& ready, const Request&) {
                       return NewResponseWriter(ready, form);
                     });
}

}  // namespace culet::server
