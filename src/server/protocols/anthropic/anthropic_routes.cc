// Anthropic's Messages API.
#include "base/log.h"
#include "server/protocols/agent_turn.h"
#include "server/protocols/block_writer.h"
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
  AppendText(block["title"].StringOr(""), parts);
  AppendText(block["context"].StringOr(""), parts);
  const JsonField source = block["source"];
  const std::string type = source["type"].String();
  if (type == "text") return AppendText(source["data"].String(), parts);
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
  if (type == "text") return AppendText(block["text"].String(), parts);
  if (type == "image") return AppendSource(block, ContentPart::Kind::kImage, parts);
  if (type == "document") return AppendDocument(block, parts);
  block["type"].Refuse("text, image or document");
}

Parts ReadBlocks(const JsonField& content) {
  Parts parts;
  if (content.value().is_string()) {
    AppendText(content.String(), parts);
  } else {
    for (const JsonField& block : content.Items()) AppendBlock(block, parts);
  }
  return parts;
}

void ReadSystemPrompt(const JsonField& system, AgentTurn& turn) {
  Parts parts = ReadBlocks(system);
  if (!parts.empty() && parts[0].text.starts_with(kBillingLine)) {
    std::string& text = parts[0].text;
    text.erase(0, text.find_first_not_of('\n', text.find('\n')));
    if (text.empty()) parts.erase(parts.begin());
  }
  turn.AddSystem(system, parts);
}

// Results of tools come first, whatever their place among the blocks.
void ReadUserBlocks(const JsonField& content, AgentTurn& turn) {
  Parts parts;
  bool has_results = false;
  for (const JsonField& block : content.Items()) {
    if (block["type"].value() != "tool_result") {
      AppendBlock(block, parts);
      continue;
    }
    Parts result = ReadBlocks(block["content"]);
    if (block["is_error"].BooleanOr(false)) {
      result.insert(result.begin(), {ContentPart::Kind::kText, "Error: "});
    }
    turn.AddResult(block["tool_use_id"], std::move(result));
    has_results = true;
  }
  if (!parts.empty() || !has_results) turn.AddUser(std::move(parts));
}

void ReadAssistantBlocks(const JsonField& content, AgentTurn& turn) {
  for (const JsonField& block : content.Items()) {
    const std::string type = block["type"].String();
    if (type == "text") {
      turn.AddAnswer(block, {{ContentPart::Kind::kText, block["text"].String()}});
    } else if (type == "thinking") {
      turn.AddReasoning(block["thinking"].String());
    } else if (type == "tool_use") {
      turn.AddCall({block["id"].Name(), block["name"].Name(), block["input"].ObjectText()});
    } else {  // Only another provider's model can have written it.
      Warn("{}: a block of the type '{:.60}' is left out", block.path(), type);
    }
  }
}

void ReadAnthropicMessage(const JsonField& message, AgentTurn& turn) {
  const std::string role = message["role"].String();
  const JsonField content = message["content"];
  const bool is_text = content.value().is_string();
  if (!is_text && !content.value().is_array()) content.Refuse("a string or a list of blocks");
  if (role == "system") return turn.AddSystem(content, ReadBlocks(content));
  if (role == "user") {
    return is_text ? turn.AddUser(ReadBlocks(content)) : ReadUserBlocks(content, turn);
  }
  if (role != "assistant") message["role"].Refuse("user, assistant or system");
  return is_text ? turn.AddAnswer(content, ReadBlocks(content))
                 : ReadAssistantBlocks(content, turn);
}

void ReadAnthropicTools(const JsonField& root, AgentTurn& turn) {
  for (const JsonField& tool : root["tools"].Items()) {
    if (const std::string type = tool["type"].StringOr("custom"); type != "custom") {
      Warn("{}: the hosted tool '{:.60}' is not offered, and is left out", tool.path(), type);
      continue;
    }
    turn.AddTool(tool, tool["name"].Name(), tool["description"].StringOr(""), tool["input_schema"],
                 tool["strict"].BooleanOr(false));
  }
  const JsonField choice = root["tool_choice"];
  if (choice.value().is_null()) return;
  const std::string type = choice["type"].String();
  if (type == "tool") {
    turn.RequireTool(choice["name"], choice["name"].Name());
  } else if (type == "auto" || type == "none" || type == "any") {
    turn.Set("tool_choice", choice, type == "any" ? "required" : type);
  } else {
    choice["type"].Refuse("auto, any, tool or none");
  }
  const JsonField serial = choice["disable_parallel_tool_use"];
  if (serial.BooleanOr(false)) turn.Set("parallel_tool_calls", serial, false);
}

void ReadAnthropicThinking(const JsonField& thinking, AgentTurn& turn) {
  if (thinking.value().is_null()) return;
  const std::string type = thinking["type"].String();
  if (type != "enabled" && type != "adaptive" && type != "disabled") {
    thinking["type"].Refuse("enabled, adaptive or disabled");
  }
  turn.SetThinking(type != "disabled");
  if (type == "enabled") turn.Copy("thinking_budget", thinking["budget_tokens"]);
}

void ReadOutputConfig(const JsonField& config, AgentTurn& turn) {
  if (config.value().is_null()) return;
  if (!config["effort"].value().is_null()) {
    Warn("output_config.effort has no effect; thinking.budget_tokens limits reasoning");
  }
  const JsonField format = config["format"];
  if (format.value().is_null()) return;
  if (format["type"].value() != "json_schema") format["type"].Refuse("\"json_schema\"");
  turn.RequireSchema(format["schema"], /*strict=*/true);
}

AgentTurn ReadAnthropicTurn(ApiCall& call, Body kind) {
  const Json body = TakeBody(call, kind);
  const JsonField root(body, "");
  AgentTurn turn(kind, body, call.context);
  ReadSystemPrompt(root["system"], turn);
  const std::vector<JsonField> messages = root["messages"].Items();
  if (messages.empty()) root["messages"].Refuse("a list of at least one message");
  for (const JsonField& message : messages) ReadAnthropicMessage(message, turn);
  ReadAnthropicTools(root, turn);
  ReadAnthropicThinking(root["thinking"], turn);
  ReadOutputConfig(root["output_config"], turn);
  turn.Copy("max_tokens", root["max_tokens"]);
  turn.Copy("stop", root["stop_sequences"]);
  return turn;
}

class MessageWriter final : public BlockWriter {
 public:
  MessageWriter(const ApiCall& call, const Request& request)
      : model_(call.context.options.model_name),
        notices_(call.notices),
        prompt_tokens_(std::ssize(request.prompt)) {}

  // How much of the prompt is cached is known only at the end.
  std::string StartEvents() override {
    return Emit("message_start", {{"message", Envelope({.prompt_tokens = prompt_tokens_})}});
  }

  std::string EndEvents(const Usage& usage) override {
    return Emit("message_delta", {{"delta", Ending()}, {"usage", Counts(usage)}}) +
           Emit("message_stop", Json::object());
  }

 private:
  // Clients drop a thought that has no signature. Nothing checks it when it comes back.
  static constexpr const char* kSignature = "culet";

  std::string OpenEvents(const Block& block) override {
    return Emit("content_block_start", {{"index", block.index}, {"content_block", Content(block)}});
  }

  std::string GrowEvents(const Block& block, const std::string& added) override {
    if (block.kind == Block::Kind::kText) return Change(block, "text_delta", "text", added);
    if (block.kind == Block::Kind::kCall) {
      return Change(block, "input_json_delta", "partial_json", added);
    }
    return Change(block, "thinking_delta", "thinking", added);
  }

  std::string CloseEvents(const Block& block) override {
    const bool is_thought = block.kind == Block::Kind::kReasoning;
    return (is_thought ? Change(block, "signature_delta", "signature", kSignature) : "") +
           Emit("content_block_stop", {{"index", block.index}});
  }

  std::string Whole(const Usage& usage) override {
    Json message = Envelope(usage);
    for (const Block& block : blocks_) message["content"].push_back(Content(block));
    message.update(Ending());
    return DumpJson(message);
  }

  static std::string Emit(const char* type, Json data) {
    data["type"] = type;
    return NamedEvent(type, DumpJson(data));
  }

  static std::string Change(const Block& block, const char* type, const char* key,
                            const std::string& text) {
    return Emit("content_block_delta",
                {{"index", block.index}, {"delta", {{"type", type}, {key, text}}}});
  }

  // The block is either just opened, or whole.
  static Json Content(const Block& block) {
    if (block.kind == Block::Kind::kText) return {{"type", "text"}, {"text", block.text}};
    if (block.kind == Block::Kind::kReasoning) {
      return {{"type", "thinking"},
              {"thinking", block.text},
              {"signature", block.text.empty() ? "" : kSignature}};
    }
    return {{"type", "tool_use"},
            {"id", "toolu_" + block.id},
            {"name", block.name},
            {"input", block.text.empty() ? Json::object() : ParseJson(block.text, "a tool call")}};
  }

  // Here the prompt's tokens are the sum of the first three.
  static Json Counts(const Usage& usage) {
    return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
            {"cache_creation_input_tokens", 0},
            {"cache_read_input_tokens", usage.cached_tokens},
            {"output_tokens", usage.completion_tokens}};
  }

  Json Envelope(const Usage& usage) const {
    Json message = {{"id", NewId("msg_")},      {"type", "message"},
                    {"role", "assistant"},      {"model", model_},
                    {"content", Json::array()}, {"stop_reason", nullptr},
                    {"stop_sequence", nullptr}, {"usage", Counts(usage)}};
    if (!notices_.empty()) message["notices"] = notices_;
    return message;
  }

  std::string_view StopReason() const {
    if (finish_reason_ == FinishReason::kStop) return stop_string_ ? "stop_sequence" : "end_turn";
    if (finish_reason_ == FinishReason::kLength) return "max_tokens";
    if (finish_reason_ == FinishReason::kToolCalls) return "tool_use";
    return FinishReasonName(finish_reason_);
  }

  Json Ending() const {
    Json ending = {{"stop_reason", StopReason()}, {"stop_sequence", nullptr}};
    if (stop_string_) ending["stop_sequence"] = *stop_string_;
    if (!finish_message_.empty()) ending["finish_message"] = finish_message_;
    return ending;
  }

  const std::string& model_;
  const std::vector<std::string> notices_;
  const int64_t prompt_tokens_;
};

}  // namespace

void ServeMessages(const std::shared_ptr<ApiCall>& call) {
  AgentTurn turn = ReadAnthropicTurn(*call, Body::kMessages);
  if (turn.ends_with_model()) {
    Fail("messages: continuing an assistant message is not supported; end with a user message");
  }
  turn.Start(call, [](const ApiCall& ready, const Request& request) {
    return std::make_unique<MessageWriter>(ready, request);
  });
}

void ServeCountTokens(const std::shared_ptr<ApiCall>& call) {
  ReadAnthropicTurn(*call, Body::kCountTokens).Prepare(call, [call](const PreparedPrompt& prompt) {
    RespondWithNotices(*call, {{"input_tokens", prompt.ids.size()}});
  });
}

}  // namespace culet::server
