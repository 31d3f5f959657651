// What the protocols of coding agents share: each is read into a conversation and the fields of a
// chat-completions body, and then runs as any chat does.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/json.h"
#include "base/json_field.h"
#include "server/core/job.h"
#include "server/core/request_body.h"

namespace culet::server {

using Parts = std::vector<ContentPart>;

// Text that follows text joins it as a paragraph: the chat format would run the two together.
void AppendText(const std::string& text, Parts& parts);
// `data` is base64, or a data URL already.
std::string AsDataUrl(std::string data);

class AgentTurn {
 public:
  // Takes over the members of `body` that mean what they do in a chat.
  AgentTurn(Body kind, const Json& body, const ServerContext& context);

  // In the order of the conversation. What the model wrote in one go becomes one message, and
  // whatever comes between its calls and their results is put after the results.
  void AddSystem(const JsonField& origin, const Parts& parts);
  void AddUser(Parts parts);
  void AddReasoning(const std::string& text);
  void AddAnswer(const JsonField& origin, const Parts& parts);
  void AddCall(ToolCall call);
  void AddResult(const JsonField& call_id, Parts parts);

  void AddTool(const JsonField& tool, const std::string& name, const std::string& description,
               const JsonField& parameters, bool strict);
  // These set fields of a chat. Errors about them name `origin`.
  void Set(const char* name, const JsonField& origin, Json value);
  void Copy(const char* name, const JsonField& origin);
  void RequireTool(const JsonField& origin, const std::string& name);
  void RequireSchema(const JsonField& schema, bool strict);

  void SetThinking(bool enabled) { chat_.enable_thinking = enabled; }
  bool ends_with_model() const;

  using NewWriter = std::function<std::unique_ptr<ReplyWriter>(const ApiCall&, const Request&)>;

  // From a task of `call`; each uses the turn up. An output limit that the context cannot hold is
  // lowered, and the header Culet-Max-Tokens then says to what.
  void Start(const std::shared_ptr<ApiCall>& call, NewWriter new_writer);
  void Prepare(const std::shared_ptr<ApiCall>& call, std::function<void(PreparedPrompt)> next);

 private:
  ChatMessage& AddMessage(ChatMessage message);
  void EndResults();
  ChatMessage& ModelMessage();
  Request Compile(const Tokenizer& tokenizer);

  const char* const prompt_field_;
  const bool stream_;
  const std::string cache_salt_;
  ChatRequest chat_;
  std::set<std::string> call_ids_;          // Of the model's last message.
  std::vector<ChatMessage> after_results_;  // Held back while results for those may come.
  size_t tool_text_bytes_ = 0;
  Json fields_ = Json::object();
  std::vector<std::pair<std::string, std::string>> origins_;  // A chat's path, and the client's.
};

}  // namespace culet::server
