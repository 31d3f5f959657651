// The bodies of requests.
#include "base/json.h"
#include "engine/generation.h"
#include "engine/request_fields.h"
#include "fuzz/target.h"
#include "server/api_error.h"
#include "server/multipart.h"
#include "server/request_body.h"
#include "text/small_vocabulary.h"

namespace culet {
namespace {

std::vector<std::string> ChatSeeds() {
  return {
      R"({"messages":[{"role":"system","content":[{"type":"text","text":"S"}]},
      {"role":"user","content":"Q"},{"role":"assistant","reasoning":"R","tool_calls":[{"id":"1",
      "function":{"name":"f","arguments":"{\"a\":[1.5,null]}"}}]},
      {"role":"tool","tool_call_id":"1","content":"done"}],
      "tools":[{"type":"function","function":{"name":"f","description":"D","strict":true,
      "parameters":{"type":"object","required":["a"],"properties":{"a":{"$ref":"#/$defs/a"}},
      "$defs":{"a":{"anyOf":[{"type":"array","items":{"$ref":"#/$defs/a"}},{"enum":["x"]}]}}}}}],
      "tool_choice":{"type":"function","function":{"name":"f"}},"parallel_tool_calls":false,
      "reasoning_effort":"low","thinking_budget":2,"chat_template_kwargs":{"preserve_thinking":true}})",
      R"({"messages":[{"role":"user","content":"Q"}],"max_tokens":9,"temperature":0.5,"top_k":-1,
      "top_p":0.9,"min_p":0.01,"seed":-7,"stop":["a"],"logit_bias":{"34":5},"top_logprobs":2,
      "frequency_penalty":1,"presence_penalty":-1,"repetition_penalty":1.1,"draft_width":3,"n":2,
      "response_format":{"type":"json_schema","json_schema":{"schema":{"type":"string"}}}})"};
}

// From the body's text to the first few tokens of a reply.
void RunChat(std::string_view input) {
  constexpr int kReplyTokens = 8;
  static const Tokenizer tokenizer(SmallVocabulary());
  const Json body = ParseJson(input, "the body");
  server::CheckBody(server::Body::kChat, body);
  ChatRequest chat = ParseChatRequest(body);
  Request request = CompileRequest(ReadChatFields(body, chat), tokenizer);
  request.prompt = EncodeChat(tokenizer, chat, ChatFormat::kGemma4Large);
  request.sampling.seed = request.sampling.seed.value_or(1);
  Checkpoint checkpoint;
  checkpoint.config.vocab_size = tokenizer.size();
  checkpoint.config.logit_softcap = 30;
  Generation generation(std::move(request), kReplyTokens, checkpoint, &tokenizer);
  while (!generation.finished()) {
    std::vector<float> logits(tokenizer.size());
    generation.Accept(generation.first_wanted(), logits);
  }
}

std::vector<std::string> FormSeeds() {
  return {std::string("multipart/form-data; boundary=\"b\"") + '\0' +
          "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.wav\"\r\n"
          "Content-Type: audio/wav\r\n\r\nRIFF\r\n"
          "--b\r\nContent-Disposition: form-data; name=language\r\n\r\nde\r\n--b--\r\n"};
}

// The content type, a zero byte, the body.
void RunForm(std::string_view input) {
  const auto [type, body] = SplitAtZero(input);
  for (const server::FormPart& part : server::ParseForm(type, body)) {
    Require(body.find(part.content) != std::string_view::npos, "a part lies within the body");
  }
}

// The server has a refusal of its own, with a status.
template <void (*kRun)(std::string_view)>
void RunInServer(std::string_view input) {
  try {
    kRun(input);
  } catch (const server::ApiError& error) {
    Require(error.status < 500, "a bad body is the client's fault");
    Fail("{}", error.message);
  }
}

}  // namespace

std::vector<FuzzTarget> RequestTargets() {
  return {{"chat", ChatSeeds, RunInServer<RunChat>}, {"form", FormSeeds, RunInServer<RunForm>}};
}

}  // namespace culet
