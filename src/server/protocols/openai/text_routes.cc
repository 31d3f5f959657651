// Chat and text completions, tokens and models.
#include "base/json.h"
#include "engine/request/request_fields.h"
#include "server/protocols/openai/openai_reply.h"
#include "server/routes.h"

namespace culet::server {
namespace {

constexpr int kDefaultCompletionTokens = 16;  // As OpenAI has it.

// The body's types have been checked.
template <typename T>
T ValueOr(const Json& body, std::string_view name, const T& fallback) {
  const Json& value = Member(body, name);
  return value.is_null() ? fallback : value.get<T>();
}

bool WantsUsage(const Json& body) {
  const Json& options = Member(body, "stream_options");
  if (!options.is_null() && !options.is_object())
    RefuseField("stream_options", "an object", options);
  const Json& wanted = Member(options, "include_usage");
  if (wanted.is_null()) return false;
  if (!wanted.is_boolean()) RefuseField("stream_options.include_usage", "true or false", wanted);
  return wanted.get<bool>();
}

// What chat and text completions have in common.
struct Settings {
  Settings(const Json& body, GenerationSettings generation, const Tokenizer& tokenizer)
      : n(ValueOr(body, "n", 1)),
        stream(ValueOr(body, "stream", false)),
        include_usage(WantsUsage(body)),
        request(CompileRequest(std::move(generation), tokenizer)) {
    request.cache_salt = ValueOr<std::string>(body, "cache_salt", "");
  }

  ReplyForm Form(size_t prompts) const {
    return {static_cast<int>(prompts) * n, request.logprobs, include_usage};
  }

  int n;
  bool stream;
  bool include_usage;
  Request request;
};

ChatRequest ReadConversation(const Json& body, const ServerContext& context) {
  ChatRequest chat = ParseChatRequest(body);
  if (Member(Member(body, "chat_template_kwargs"), "enable_thinking").is_null()) {
    chat.enable_thinking = context.options.think;
  }
  return chat;
}

std::vector<TokenId> ReadIds(const Json& list, const std::string& field,
                             const ServerContext& context) {
  if (!list.is_array()) RefuseField(field, "a list of token ids", list);
  const int size = context.builder.checkpoint().config.vocab_size;
  std::vector<TokenId> ids;
  ids.reserve(list.size());
  for (const Json& id : list) {
    if (!id.is_number_unsigned() || id.get<uint64_t>() >= static_cast<uint64_t>(size)) {
      RefuseField(fmt::format("{}[{}]", field, ids.size()),
                  fmt::format("a token id from 0 to {}", size - 1), id);
    }
    ids.push_back(id.get<TokenId>());
  }
  return ids;
}

CompletionPrompt ReadPrompt(const Json& value, const std::string& field,
                            const ServerContext& context) {
  const Tokenizer& tokenizer = *context.tokenizer;
  CompletionPrompt prompt;
  if (value.is_string()) {
    prompt.text = value.get<std::string>();
    prompt.ids = tokenizer.EncodeRaw(prompt.text);
    prompt.added_bos = !prompt.text.starts_with(tokenizer.Bytes(prompt.ids.front()));
  } else {
    if (!value.is_array() || value.empty())
      RefuseField(field, "text or a list of token ids", value);
    prompt.ids = ReadIds(value, field, context);
    prompt.text = tokenizer.Decode(prompt.ids);
  }
  return prompt;
}

std::vector<CompletionPrompt> ReadPrompts(const Json& value, int n, const ServerContext& context) {
  if (!value.is_array() || value.empty() || value.front().is_number()) {
    return {ReadPrompt(value, "prompt", context)};
  }
  if (value.size() * n > kMaxChoices) {
    Fail("prompt: {} prompts with {} choices each are more than the limit of {} choices",
         value.size(), n, kMaxChoices);
  }
  std::vector<CompletionPrompt> prompts;
  for (const Json& item : value) {
    prompts.push_back(ReadPrompt(item, fmt::format("prompt[{}]", prompts.size()), context));
  }
  return prompts;
}

void RespondWithTokens(ApiCall& call, const std::vector<TokenId>& ids) {
  RespondWithNotices(
      call, {{"count", ids.size()}, {"max_model_len", call.context.MaxLength()}, {"tokens", ids}});
}

Json ModelJson(const ServerContext& context) {
  return {{"id", context.options.model_name},     {"object", "model"},
          {"created", context.started},           {"owned_by", "culet"},
          {"max_model_len", context.MaxLength()},  // Clients look for one name or the other.
          {"context_length", context.MaxLength()}};
}

}  // namespace

void ServeChat(const std::shared_ptr<ApiCall>& call) {
  const Json body = TakeBody(*call, Body::kChat);
  ChatRequest chat = ReadConversation(body, call->context);
  const Settings settings(body, ReadChatFields(body, chat), *call->context.tokenizer);
  PreparePrompt(call, std::move(chat), "messages", [call, settings](PreparedPrompt prompt) {
    Order job = {.prompts = {settings.request},
                 .choices_per_prompt = settings.n,
                 .stream = settings.stream,
                 .prompt_field = "messages",
                 .writer = NewChatWriter(*call, settings.Form(1))};
    job.prompts[0].prompt = std::move(prompt.ids);
    job.prompts[0].media = std::move(prompt.media);
    StartJob(call, std::move(job));
  });
}

void ServeCompletion(const std::shared_ptr<ApiCall>& call) {
  const Json body = TakeBody(*call, Body::kCompletion);
  const bool echo = ValueOr(body, "echo", false);
  Settings settings(body, ReadCompletionFields(body), *call->context.tokenizer);
  Request& request = settings.request;
  request.raw = true;
  request.prompt_logprobs = request.logprobs && echo;
  if (!request.max_tokens) request.max_tokens = kDefaultCompletionTokens;

  ReserveForTokenizing(*call, call->text_bytes);
  std::vector<CompletionPrompt> prompts = ReadPrompts(body["prompt"], settings.n, call->context);
  Order job = {
      .choices_per_prompt = settings.n, .stream = settings.stream, .prompt_field = "prompt"};
  for (const CompletionPrompt& prompt : prompts)
    job.prompts.emplace_back(request).prompt = prompt.ids;
  job.writer =
      NewCompletionWriter(*call, settings.Form(job.prompts.size()), std::move(prompts), echo);
  StartJob(call, std::move(job));
}

void ServeTokenize(const std::shared_ptr<ApiCall>& call) {
  const Json body = TakeBody(*call, Body::kTokenize);
  const Json& text = Member(body, "prompt");
  if (text.is_null() == Member(body, "messages").is_null()) {
    Fail("prompt or messages is required, and only one of them");
  }
  if (text.is_null()) {
    return PreparePrompt(
        call, ReadConversation(body, call->context), "messages",
        [call](const PreparedPrompt& prompt) { RespondWithTokens(*call, prompt.ids); });
  }
  ReserveForTokenizing(*call, call->text_bytes);
  CompletionPrompt prompt = ReadPrompt(text, "prompt", call->context);
  if (prompt.added_bos && !ValueOr(body, "add_special_tokens", true)) {
    prompt.ids.erase(prompt.ids.begin());
  }
  RespondWithTokens(*call, prompt.ids);
}

void ServeDetokenize(const std::shared_ptr<ApiCall>& call) {
  const Json body = TakeBody(*call, Body::kDetokenize);
  const std::vector<TokenId> ids = ReadIds(body["tokens"], "tokens", call->context);
  RespondWithNotices(*call, {{"prompt", call->context.tokenizer->Decode(ids)}});
}

void ServeModel(const std::shared_ptr<ApiCall>& call) {
  call->Respond({.body = DumpJson(ModelJson(call->context))});
}

void ServeModels(const std::shared_ptr<ApiCall>& call) {
  const Json list = {{"object", "list"}, {"data", Json::array({ModelJson(call->context)})}};
  call->Respond({.body = DumpJson(list)});
}

}  // namespace culet::server
