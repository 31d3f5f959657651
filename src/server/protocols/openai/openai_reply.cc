#include "server/protocols/openai/openai_reply.h"

#include <algorithm>

#include "base/json.h"
#include "base/utf8.h"

namespace culet::server {
namespace {

constexpr double kLeastLogprob = -9999;  // JSON has no infinity.

// A chosen token's score is a float, and must equal its entry among the alternatives.
double Finite(double logprob) { return static_cast<float>(std::max(logprob, kLeastLogprob)); }

int64_t CountCharacters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::vector<TokenScore> ScoresOf(const Reply& reply) {
  std::vector<TokenScore> scores;
  for (size_t i = 0; i < reply.logprobs.size(); ++i) {
    scores.push_back({reply.tokens[i], reply.logprobs[i]});
    if (i < reply.top_logprobs.size()) scores.back().top = reply.top_logprobs[i];
  }
  return scores;
}

Json UsageJson(const Usage& usage) {
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.completion_tokens},
          {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
          {"completion_tokens_details",
           {{"reasoning_tokens", usage.reasoning_tokens},
            {"accepted_prediction_tokens", usage.accepted_tokens},
            {"rejected_prediction_tokens", usage.drafted_tokens - usage.accepted_tokens}}}};
}

// `ended` is null while the choice goes on.
Json Choice(int index, const char* key, Json content, Json logprobs, const Reply* ended) {
  Json choice = {{"index", index},
                 {key, std::move(content)},
                 {"logprobs", std::move(logprobs)},
                 {"finish_reason", ended ? Json(FinishReasonName(ended->finish_reason)) : Json()}};
  if (ended && !ended->error.empty()) choice["finish_message"] = ended->error;
  return choice;
}

// What surrounds the choices, in both protocols.
class OpenAiWriter : public ReplyWriter {
 public:
  struct Names {
    const char* id_prefix;
    const char* whole;
    const char* chunk;
  };

  OpenAiWriter(const ApiCall& call, const ReplyForm& form, Names names)
      : tokenizer_(call.context.model.builder.tokenizer()),
        form_(form),
        names_(names),
        id_(NewId(names.id_prefix)),
        model_(call.context.options.model_name),
        notices_(call.notices) {}

  std::string EndEvents(const Usage& usage) final {
    const std::string last =
        form_.include_usage ? Event(Wrap(names_.chunk, Json::array(), &usage)) : "";
    return last + Event("[DONE]");
  }

  std::string WholeBody(std::span<const Reply> replies, const Usage& usage) final {
    Json choices = Json::array();
    for (const Reply& reply : replies) {
      choices.push_back(WholeChoice(static_cast<int>(choices.size()), reply));
    }
    return Wrap(names_.whole, std::move(choices), &usage);
  }

 protected:
  virtual Json WholeChoice(int index, const Reply& reply) = 0;

  std::string Chunk(Json choice) {
    return Event(Wrap(names_.chunk, Json::array({std::move(choice)}), nullptr));
  }

  const Tokenizer& tokenizer_;
  const ReplyForm form_;

 private:
  // The first object carries the notices.
  std::string Wrap(const char* kind, Json choices, const Usage* usage) {
    Json object = {{"id", id_}, {"object", kind}, {"created", created_}, {"model", model_}};
    if (!notices_.empty()) object["notices"] = std::exchange(notices_, {});
    if (usage || form_.include_usage) object["usage"] = usage ? UsageJson(*usage) : Json();
    object["choices"] = std::move(choices);
    return DumpJson(object);
  }

  const Names names_;
  const std::string id_;
  const int64_t created_ = UnixTime();
  const std::string& model_;
  std::vector<std::string> notices_;
};

class ChatWriter final : public OpenAiWriter {
 public:
  ChatWriter(const ApiCall& call, const ReplyForm& form)
      : OpenAiWriter(call, form, {"chatcmpl-", "chat.completion", "chat.completion.chunk"}) {}

  std::string StartEvents() override {
    std::string events;
    for (int choice = 0; choice < form_.choices; ++choice) {
      events += Chunk(Choice(choice, "delta", {{"role", "assistant"}, {"content", ""}}, {}, {}));
    }
    return events;
  }

  std::string DeltaEvents(int choice, const Delta& delta) override {
    Json change = Json::object();
    AddReasoning(delta.reasoning, change);
    if (!delta.text.empty()) change["content"] = delta.text;
    for (const ToolCallDelta& call : delta.calls) {
      if (form_.free_text_tools.contains(call.name)) held_calls_.emplace(choice, call.index);
      if (held_calls_.contains({choice, call.index})) continue;
      Json item = call.name.empty() ? Json{{"function", {{"arguments", call.arguments}}}}
                                    : CallJson(call.name, call.arguments);
      item["index"] = call.index;
      change["tool_calls"].push_back(std::move(item));
    }
    Json logprobs = form_.logprobs && delta.token ? Logprobs({&*delta.token, 1}) : Json();
    if (change.empty() && logprobs.is_null()) return {};
    return Chunk(Choice(choice, "delta", std::move(change), std::move(logprobs), nullptr));
  }

  std::string ChoiceEndEvents(int choice, const Reply& reply) override {
    std::string events;
    for (int index = 0; index < std::ssize(reply.tool_calls); ++index) {
      const ToolCallText& call = reply.tool_calls[index];
      if (!call.complete || !held_calls_.contains({choice, index})) continue;
      Json item = CallJson(call.name, call.arguments);
      item["index"] = index;
      events += Chunk(Choice(choice, "delta", {{"tool_calls", Json::array({item})}}, {}, nullptr));
    }
    return events + Chunk(Choice(choice, "delta", Json::object(), {}, &reply));
  }

 private:
  Json WholeChoice(int index, const Reply& reply) override {
    Json message = {{"role", "assistant"}, {"content", reply.text}, {"refusal", nullptr}};
    AddReasoning(reply.reasoning, message);
    for (const ToolCallText& call : reply.tool_calls) {
      if (call.complete) message["tool_calls"].push_back(CallJson(call.name, call.arguments));
    }
    if (reply.text.empty() && message.contains("tool_calls")) message["content"] = nullptr;
    return Choice(index, "message", std::move(message),
                  form_.logprobs ? Logprobs(ScoresOf(reply)) : Json(), &reply);
  }

  // Clients are divided between the two names.
  static void AddReasoning(const std::string& reasoning, Json& message) {
    if (reasoning.empty()) return;
    message["reasoning_content"] = reasoning;
    message["reasoning"] = reasoning;
  }

  Json CallJson(const std::string& name, const std::string& arguments) const {
    if (form_.free_text_tools.contains(name)) {
      const Json input = ParseJson(arguments, "a tool call").value("input", Json(""));
      return {{"id", NewId("call_")},
              {"type", "custom"},
              {"custom", {{"name", name}, {"input", input}}}};
    }
    return {{"id", NewId("call_")},
            {"type", "function"},
            {"function", {{"name", name}, {"arguments", arguments}}}};
  }

  Json TokenJson(TokenId id, double logprob) const {
    const std::string bytes = tokenizer_.Bytes(id);
    return {{"id", id},
            {"token", bytes},
            {"logprob", Finite(logprob)},
            {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
  }

  Json Logprobs(std::span<const TokenScore> scores) const {
    Json content = Json::array();
    for (const TokenScore& score : scores) {
      content.push_back(TokenJson(score.id, score.logprob));
      Json& top = content.back()["top_logprobs"] = Json::array();
      for (const TokenLogprob& other : score.top) top.push_back(TokenJson(other.id, other.logprob));
    }
    return {{"content", std::move(content)}, {"refusal", nullptr}};
  }

  // By choice and index. Free text is a JSON string in the arguments, and can be read only whole.
  std::set<std::pair<int, int>> held_calls_;
};

class CompletionWriter final : public OpenAiWriter {
 public:
  CompletionWriter(const ApiCall& call, const ReplyForm& form,
                   std::vector<CompletionPrompt> prompts, bool echo)
      : OpenAiWriter(call, form, {"cmpl-", "text_completion", "text_completion"}),
        prompts_(std::move(prompts)),
        echo_(echo),
        offsets_(form.choices) {}

  std::string StartEvents() override { return {}; }

  std::string DeltaEvents(int choice, const Delta& delta) override {
    const std::span<const TokenScore> scores =
        delta.token ? std::span(&*delta.token, 1) : std::span<const TokenScore>();
    if (delta.text.empty() && !form_.logprobs) return {};
    return Chunk(Continue(choice, delta.prompt_scores, delta.text, scores, nullptr));
  }

  std::string ChoiceEndEvents(int choice, const Reply& reply) override {
    return Chunk(Continue(choice, reply.prompt_scores, "", {}, &reply));
  }

 private:
  // The lists of `logprobs`, which run side by side.
  struct Columns {
    Json::array_t tokens, token_ids, token_logprobs, top_logprobs, text_offset;
  };

  Json WholeChoice(int index, const Reply& reply) override {
    return Continue(index, reply.prompt_scores, reply.text, ScoresOf(reply), &reply);
  }

  // The next part of a choice. With `echo`, its first part starts with the prompt.
  Json Continue(int index, std::span<const TokenScore> prompt_scores, std::string text,
                std::span<const TokenScore> scores, const Reply* ended) {
    Columns columns;
    std::optional<int64_t>& offset = offsets_[index];
    if (!offset) {
      const CompletionPrompt& prompt = prompts_[index / (form_.choices / prompts_.size())];
      if (echo_) text.insert(0, prompt.text);
      if (echo_ && form_.logprobs) AddPrompt(prompt, prompt_scores, columns);
      offset = CountCharacters(prompt.text);
    }
    if (!form_.logprobs) return Choice(index, "text", std::move(text), {}, ended);
    for (const TokenScore& score : scores) Add(score, *offset, columns);
    return Choice(index, "text", std::move(text),
                  {{"tokens", std::move(columns.tokens)},
                   {"token_ids", std::move(columns.token_ids)},
                   {"token_logprobs", std::move(columns.token_logprobs)},
                   {"top_logprobs", std::move(columns.top_logprobs)},
                   {"text_offset", std::move(columns.text_offset)}},
                  ended);
  }

  // Nothing predicts the first token.
  void AddPrompt(const CompletionPrompt& prompt, std::span<const TokenScore> scores,
                 Columns& columns) const {
    int64_t offset = 0;
    Add({prompt.ids.front()}, offset, columns);
    columns.token_logprobs.back() = nullptr;
    columns.top_logprobs.back() = nullptr;
    if (prompt.added_bos) offset = 0;
    for (const TokenScore& score : scores) Add(score, offset, columns);
  }

  void Add(const TokenScore& score, int64_t& offset, Columns& columns) const {
    Json top = Json::object();
    for (const TokenLogprob& other : score.top) top.emplace(Label(other.id), Finite(other.logprob));
    top.emplace(Label(score.id), Finite(score.logprob));
    columns.tokens.emplace_back(Label(score.id));
    columns.token_ids.emplace_back(score.id);
    columns.token_logprobs.emplace_back(Finite(score.logprob));
    columns.top_logprobs.push_back(std::move(top));
    columns.text_offset.emplace_back(offset);
    offset += CountCharacters(tokenizer_.Bytes(score.id));
  }

  // Labels are keys, so parts of characters must differ from one another.
  std::string Label(TokenId id) const {
    std::string bytes = tokenizer_.Bytes(id);
    if (IsValidUtf8(bytes)) return bytes;
    std::string label = "bytes:";
    for (const char byte : bytes) label += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
    return label;
  }

  const std::vector<CompletionPrompt> prompts_;
  const bool echo_;
  std::vector<std::optional<int64_t>> offsets_;  // In characters; unset until a choice has begun.
};

}  // namespace

std::unique_ptr<ReplyWriter> NewChatWriter(const ApiCall& call, const ReplyForm& form) {
  return std::make_unique<ChatWriter>(call, form);
}

std::unique_ptr<ReplyWriter> NewCompletionWriter(const ApiCall& call, const ReplyForm& form,
                                                 std::vector<CompletionPrompt> prompts, bool echo) {
  return std::make_unique<CompletionWriter>(call, form, std::move(prompts), echo);
}

}  // namespace culet::server
