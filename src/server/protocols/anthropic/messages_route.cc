// Reads a request of Anthropic's Messages API.
#include "base/log.h"
#include "frontend/chat_messages.h"
#include "frontend/history.h"
#include "frontend/output_fields.h"
#include "server/core/request_body.h"
#include "server/protocols/anthropic/messages_reply.h"
#include "server/routes.h"

namespace culet::server {
namespace {

// Claude Code opens its system prompt with this line, which differs from one request to the next.
// It says nothing to the model, and would make every prompt miss the cache.
constexpr std::string_view kBillingLine = "x-anthropic-billing-header:";

void AppendSource(const JsonField& block, ContentPart::Kind kind, Parts& parts) {
  const JsonField source = block["source"];
  const std::string type = source["type"].String();
  if (type != "base64" && type != "url") source["type"].Refuse("base64 or url");
  parts.push_back(
      {.kind = kind,
       .text = type == "url" ? source["url"].String() : AsDataUrl(source["data"].String()),
       .field = block.path()});
}

Parts ReadBlocks(const JsonField& content);

void AppendDocument(const JsonField& block, Parts& parts) {
  parts.push_back(TextPart(block["title"].StringOr("")));
  parts.push_back(TextPart(block["context"].StringOr("")));
  const JsonField source = block["source"];
  const std::string type = source["type"].String();
  if (type == "text") return parts.push_back(TextPart(source["data"].String()));
  if (type != "content") return AppendSource(block, ContentPart::Kind::kDocument, parts);
  const JsonField content = source["content"];
  if (content.value().is_array()) {
    for (const JsonField& inner : content.Items()) {
      if (inner["type"].value() == "document") inner["type"].Refuse("text or image");
    }
  }
  for (ContentPart& part : ReadBlocks(content)) parts.push_back(std::move(part));
}

void AppendBlock(const JsonField& block, Parts& parts) {
  const std::string type = block["type"].String();
  if (type == "text") return parts.push_back(TextPart(block["text"].String()));
  if (type == "image") return AppendSource(block, ContentPart::Kind::kImage, parts);
  if (type == "document") return AppendDocument(block, parts);
  block["type"].Refuse("text, image or document");
}

Parts ReadBlocks(const JsonField& content) {
  Parts parts;
  if (content.value().is_string()) {
    parts.push_back(TextPart(content.String()));
  } else {
    for (const JsonField& block : content.Items()) AppendBlock(block, parts);
  }
  return parts;
}

void ReadSystemPrompt(const JsonField& system, History& history) {
  Parts parts = ReadBlocks(system);
  std::erase(parts, TextPart(""));
  if (!parts.empty() && parts[0].text.starts_with(kBillingLine)) {
    std::string& text = parts[0].text;
    text.erase(0, text.find_first_not_of('\n', text.find('\n')));
    if (text.empty()) parts.erase(parts.begin());
  }
  history.AddSystem(system, parts);
}

// Results of tools come first, whatever their place among the blocks.
void ReadUserBlocks(const JsonField& content, History& history) {
  Parts parts;
  bool has_results = false;
  for (const JsonField& block : content.Items()) {
    if (block["type"].value() != "tool_result") {
      AppendBlock(block, parts);
      continue;
    }
    Parts result = ReadBlocks(block["content"]);
    if (block["is_error"].BooleanOr(false)) {
      if (result.empty() || result[0].kind != ContentPart::Kind::kText)
        result.insert(result.begin(), TextPart(""));
      result[0].text.insert(0, "Error: ");
    }
    history.AddResult(block["tool_use_id"], std::move(result));
    has_results = true;
  }
  if (!parts.empty() || !has_results) history.AddUser(std::move(parts));
}

void ReadAssistantBlocks(const JsonField& content, History& history) {
  for (const JsonField& block : content.Items()) {
    const std::string type = block["type"].String();
    if (type == "text") {
      history.AddAnswer(block, {{ContentPart::Kind::kText, block["text"].String()}});
    } else if (type == "thinking") {
      history.AddReasoning(block["thinking"].String());
    } else if (type == "tool_use") {
      history.AddCall({block["id"].Name(), block["name"].Name(), block["input"].ObjectText()});
    } else {  // Only another provider's model can have written it.
      Warn("{}: a block of the type '{:.60}' is left out", block.path(), type);
    }
  }
}

void ReadAnthropicMessage(const JsonField& message, History& history) {
  const std::string role = message["role"].String();
  const JsonField content = message["content"];
  const bool is_text = content.value().is_string();
  if (!is_text && !content.value().is_array()) content.Refuse("a string or a list of blocks");
  if (role == "system") return history.AddSystem(content, ReadBlocks(content));
  if (role == "user") {
    return is_text ? history.AddUser(ReadBlocks(content)) : ReadUserBlocks(content, history);
  }
  if (role != "assistant") message["role"].Refuse("user, assistant or system");
  return is_text ? history.AddAnswer(content, ReadBlocks(content))
                 : ReadAssistantBlocks(content, history);
}

void ReadAnthropicTools(const JsonField& tools, Conversation& conversation) {
  for (const JsonField& tool : tools.Items()) {
    if (const std::string type = tool["type"].StringOr("custom"); type != "custom") {
      Warn("{}: the hosted tool '{:.60}' is not offered, and is left out", tool.path(), type);
      continue;
    }
    const JsonField schema = tool["input_schema"];
    conversation.AddTool(
        {tool["name"].Name(), tool["description"].StringOr(""), schema.ObjectText()},
        tool["strict"].BooleanOr(false), schema.path());
  }
}

void ReadAnthropicToolChoice(const JsonField& choice, Conversation& conversation) {
  const std::string type = choice["type"].String();
  if (type == "tool") {
    RequireTool(choice["name"], choice["name"].Name(), conversation);
  } else if (type == "none" || type == "any") {
    ChooseTools(choice, type == "any" ? ToolChoice::kRequired : ToolChoice::kNone, conversation);
  } else if (type != "auto") {
    choice["type"].Refuse("auto, any, tool or none");
  }
  if (choice["disable_parallel_tool_use"].BooleanOr(false)) conversation.request.max_tool_calls = 1;
}

void ReadAnthropicThinking(const JsonField& thinking, Conversation& conversation) {
  const std::string type = thinking["type"].String();
  if (type != "enabled" && type != "adaptive" && type != "disabled") {
    thinking["type"].Refuse("enabled, adaptive or disabled");
  }
  conversation.chat.enable_thinking = type != "disabled";
  if (type == "enabled") ChatField("thinking_budget").Read(thinking["budget_tokens"], conversation);
}

void ReadOutputConfig(const JsonField& config, Conversation& conversation) {
  if (!config["effort"].value().is_null()) {
    Warn("output_config.effort has no effect; thinking.budget_tokens limits reasoning");
  }
  const JsonField format = config["format"];
  if (format.value().is_null()) return;
  if (format["type"].value() != "json_schema") format["type"].Refuse("\"json_schema\"");
  RequireSchema(format["schema"], /*strict=*/true, conversation);
}

BodyFields MakeMessagesFields(bool generates) {
  return FieldsOf(
      BodyKind::kOther,
      {{StructuredField("messages", "The conversation", SchemaOfList("AnthropicMessage", 1))
            .Required()},
       {CountField("max_tokens",
                   "Longest reply. Lowered to what fits, as the header Culet-Max-Tokens then says",
                   1)
            .Required(generates),
        ChatField("max_tokens").store},
       {StructuredField("system", "The system prompt", SchemaNamed("AnthropicContent"))},
       {StructuredField("tools", "Hosted ones are left out, with a notice",
                        SchemaOfList("AnthropicTool")),
        ReadAnthropicTools},
       {StructuredField("tool_choice", "Which tool must be called",
                        SchemaNamed("AnthropicToolChoice")),
        ReadAnthropicToolChoice},
       {StructuredField("thinking", "Whether to reason first", SchemaNamed("AnthropicThinking")),
        ReadAnthropicThinking},
       {StructuredField("stop_sequences", "Texts that end the reply",
                        R"({"type":"array","items":{"type":"string"}})"),
        ChatField("stop").store},
       {StructuredField("output_config", "Its `format` holds a JSON schema for the reply",
                        R"({"type":"object"})"),
        ReadOutputConfig},
       {StructuredField("cache_control", "Accepted: every prompt is cached", "{}")},
       {UnsupportedField("output_format")},
       {UnsupportedField("container")},
       {UnsupportedField("mcp_servers", "[]")}});
}

Conversation ReadAnthropicBody(ApiCall& call, const BodyFields& fields) {
  TakenBody body = TakeBody(call, fields);
  const JsonField root(body.json, "");
  History history;
  ReadSystemPrompt(root["system"], history);
  const std::vector<JsonField> messages = root["messages"].Items();
  if (messages.empty()) root["messages"].Refuse("a list of at least one message");
  for (const JsonField& message : messages) ReadAnthropicMessage(message, history);
  body.conversation.chat.messages = history.TakeMessages(root["messages"]);
  body.conversation.chat.continue_final_message =
      body.conversation.chat.messages.back().role == "assistant";
  return std::move(body.conversation);
}

}  // namespace

const BodyFields& MessagesFields() {
  static const BodyFields kFields = MakeMessagesFields(/*generates=*/true);
  return kFields;
}

const BodyFields& CountTokensFields() {
  static const BodyFields kFields = MakeMessagesFields(/*generates=*/false);
  return kFields;
}

void ServeMessages(const std::shared_ptr<ApiCall>& call) {
  Conversation conversation = ReadAnthropicBody(*call, MessagesFields());
  AnswerConversation(call, std::move(conversation), "messages", NewMessageWriter);
}

void ServeCountTokens(const std::shared_ptr<ApiCall>& call) {
  TokenizeConversation(
      call, ReadAnthropicBody(*call, CountTokensFields()),
      [](const std::vector<TokenId>& ids) { return Json{{"input_tokens", ids.size()}}; });
}

}  // namespace culet::server
