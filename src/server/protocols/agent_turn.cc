#include "server/protocols/agent_turn.h"

#include <algorithm>
#include <iterator>

#include "engine/request/request_fields.h"

namespace culet::server {
namespace {

void AppendOnlyText(const JsonField& origin, const Parts& parts, Parts& target) {
  for (const ContentPart& part : parts) {
    if (part.kind != ContentPart::Kind::kText) {
      Fail("{}: expected only text here, found media; move it to a user message", origin.path());
    }
    AppendText(part.text, target);
  }
}

void FitOutput(ApiCall& call, const char* prompt_field, Request& request) {
  const int limit = call.context.MaxLength();
  const int64_t room = limit - std::ssize(request.prompt);
  if (room < 1) {
    // Agents that see these words, or this code, shorten their history.
    throw ApiError(
        400,
        fmt::format("prompt is too long: {} tokens > {} maximum", request.prompt.size(), limit - 1),
        "context_length_exceeded", prompt_field);
  }
  if (request.max_tokens.value_or(0) <= room) return;
  request.max_tokens = static_cast<int>(room);
  call.headers.emplace_back("Culet-Max-Tokens", std::to_string(room));
}

}  // namespace

void AppendText(const std::string& text, Parts& parts) {
  if (text.empty()) return;
  if (parts.empty() || parts.back().kind != ContentPart::Kind::kText) {
    parts.push_back({ContentPart::Kind::kText, text});
  } else {
    parts.back().text += "\n\n" + text;
  }
}

std::string AsDataUrl(std::string data) {
  if (!IsDataUrl(data)) data.insert(0, "data:;base64,");
  return data;
}

AgentTurn::AgentTurn(Body kind, const Json& body, const ServerContext& context)
    : prompt_field_(kind == Body::kResponse ? "input" : "messages"),
      stream_(Member(body, "stream") == true),
      cache_salt_(JsonField(body, "")["cache_salt"].StringOr("")) {
  chat_.enable_thinking = context.options.think;
  for (const BodyField& field : BodyFields(kind)) {
    const Json& value = Member(body, field.spec.name);
    if (!field.checked_here && !value.is_null()) fields_[std::string(field.spec.name)] = value;
  }
}

ChatMessage& AgentTurn::AddMessage(ChatMessage message) {
  return (call_ids_.empty() ? chat_.messages : after_results_).emplace_back(std::move(message));
}

void AgentTurn::EndResults() {
  std::ranges::move(after_results_, std::back_inserter(chat_.messages));
  after_results_.clear();
  call_ids_.clear();
}

void AgentTurn::AddSystem(const JsonField& origin, const Parts& parts) {
  if (parts.empty()) return;
  // Only the first message goes in the system turn, so those that open the conversation are joined.
  const bool joins = chat_.messages.size() == 1 && chat_.messages[0].role == "system";
  AppendOnlyText(origin, parts, (joins ? chat_.messages[0] : AddMessage({.role = "system"})).parts);
}

void AgentTurn::AddUser(Parts parts) { AddMessage({.role = "user", .parts = std::move(parts)}); }

bool AgentTurn::ends_with_model() const {
  return after_results_.empty() && !chat_.messages.empty() &&
         chat_.messages.back().role == "assistant";
}

ChatMessage& AgentTurn::ModelMessage() {
  if (!ends_with_model()) {
    EndResults();
    chat_.messages.push_back({.role = "assistant"});
  }
  return chat_.messages.back();
}

void AgentTurn::AddReasoning(const std::string& text) {
  if (!text.empty()) ModelMessage().reasoning += text;
}

void AgentTurn::AddAnswer(const JsonField& origin, const Parts& parts) {
  AppendOnlyText(origin, parts, ModelMessage().parts);
}

void AgentTurn::AddCall(ToolCall call) {
  std::vector<ToolCall>& calls = ModelMessage().tool_calls;
  call_ids_.insert(call.id);
  calls.push_back(std::move(call));
}

void AgentTurn::AddResult(const JsonField& call_id, Parts parts) {
  const std::string id = call_id.Name();
  if (!call_ids_.contains(id)) call_id.Refuse("the id of a call in the model's last message");
  chat_.messages.push_back({.role = "tool", .parts = std::move(parts), .tool_call_id = id});
}

void AgentTurn::AddTool(const JsonField& tool, const std::string& name,
                        const std::string& description, const JsonField& parameters, bool strict) {
  // Each tool of a namespace repeats its name and description, so the body's size is no bound.
  tool_text_bytes_ += name.size() + description.size();
  if (tool_text_bytes_ > kMaxTextBytes) {
    Fail("tools: their names and descriptions come to more than {} bytes", kMaxTextBytes);
  }
  const std::string path = fmt::format("tools[{}]", chat_.tools.size());
  origins_.emplace_back(path + ".function.parameters", parameters.path());
  origins_.emplace_back(path + ".function", tool.path());
  origins_.emplace_back(path, tool.path());
  chat_.tools.push_back({name, description, parameters.ObjectText()});
  Json declared = {{"type", "function"}};
  declared["function"] = {{"name", name}, {"strict", strict}};
  declared["function"]["parameters"] = parameters.value();
  fields_["tools"].push_back(std::move(declared));
}

void AgentTurn::Set(const char* name, const JsonField& origin, Json value) {
  origins_.emplace_back(name, origin.path());
  fields_[name] = std::move(value);
}

void AgentTurn::Copy(const char* name, const JsonField& origin) {
  if (!origin.value().is_null()) Set(name, origin, origin.value());
}

void AgentTurn::RequireTool(const JsonField& origin, const std::string& name) {
  origins_.emplace_back("tool_choice.function.name", origin.path());
  Set("tool_choice", origin, {{"type", "function"}, {"function", {{"name", name}}}});
}

void AgentTurn::RequireSchema(const JsonField& schema, bool strict) {
  origins_.emplace_back("response_format.json_schema.schema", schema.path());
  Set("response_format", schema,
      {{"type", "json_schema"},
       {"json_schema", {{"name", "reply"}, {"strict", strict}, {"schema", schema.value()}}}});
}

Request AgentTurn::Compile(const Tokenizer& tokenizer) {
  try {
    return CompileRequest(ReadChatFields(fields_, chat_), tokenizer);
  } catch (const Error&) {
    ApiError error = CurrentApiError();
    for (const auto& [ours, theirs] : origins_) {
      if (!error.param.starts_with(ours)) continue;
      error.param.replace(0, ours.size(), theirs);
      if (error.message.starts_with(ours)) error.message.replace(0, ours.size(), theirs);
      break;
    }
    throw std::move(error);
  }
}

void AgentTurn::Prepare(const std::shared_ptr<ApiCall>& call,
                        std::function<void(PreparedPrompt)> next) {
  EndResults();
  if (chat_.messages.empty()) Fail("{}: expected at least one message, found none", prompt_field_);
  PreparePrompt(call, std::move(chat_), prompt_field_, std::move(next));
}

void AgentTurn::Start(const std::shared_ptr<ApiCall>& call, NewWriter new_writer) {
  Order draft = {.prompts = {Compile(*call->context.tokenizer)},
                 .stream = stream_,
                 .prompt_field = prompt_field_};
  draft.prompts[0].cache_salt = cache_salt_;
  Prepare(call, [call, job = std::make_shared<Order>(std::move(draft)),
                 make = std::move(new_writer)](PreparedPrompt prompt) {
    Request& request = job->prompts[0];
    request.prompt = std::move(prompt.ids);
    request.media = std::move(prompt.media);
    FitOutput(*call, job->prompt_field.c_str(), request);
    job->writer = make(*call, request);
    StartJob(call, std::move(*job));
  });
}

}  // namespace culet::server
