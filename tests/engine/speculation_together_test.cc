// Speculation beside the engine's other features, on the sample model and its trained drafter.
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "base/json.h"
#include "checkpoint/drafter/drafter.h"
#include "engine/engine.h"
#include "engine/prompt/prompt_builder.h"
#include "frontend/request_fields.h"
#include "text/tokenizer/tokenizer.h"

namespace culet {
namespace {

// All that a client can see of a reply, apart from times and counts of drafts.
auto Seen(const Reply& reply) {
  std::vector<std::pair<std::string, std::string>> calls;
  calls.reserve(reply.tool_calls.size());
  for (const ToolCallText& call : reply.tool_calls) calls.emplace_back(call.name, call.arguments);
  return std::tuple(reply.tokens, reply.logprobs, reply.text, reply.reasoning, calls,
                    reply.finish_reason, reply.stop_string, reply.reasoning_tokens);
}

class SpeculationTogether : public ::testing::Test {
 protected:
  Request FromBody(const Json& body) const {
    return PrepareRequest(ReadChatBody(body, {.files = FileAccess::kAnyPath}),
                          PromptBuilder(model_, tokenizer_), {});
  }

  std::string Id(const char* control) const {
    return std::to_string(ControlToken(*tokenizer_, control));
  }

  EngineOptions WithDrafter(EngineOptions options) const {
    options.draft = {
        .drafter = std::make_shared<DrafterCheckpoint>(OpenDrafter(sample_ / "drafter", *model_)),
        .adaptive = false};
    return options;
  }

  const std::filesystem::path sample_ = CULET_SOURCE_DIR "/sample";
  const std::shared_ptr<const Checkpoint> model_ =
      std::make_shared<Checkpoint>(OpenCheckpoint(sample_ / "model"));
  const std::shared_ptr<const Tokenizer> tokenizer_ =
      std::make_shared<Tokenizer>(model_->vocabulary.value());
};

TEST_F(SpeculationTogether, PrefixHitsBatchImageGrammarPenaltiesStopStringsAndThinkingBudget) {
  constexpr int kBudget = 11;
  Json body = ParseJson(R"({
    "messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {}},
                                              {"type": "text"}]}],
    "chat_template_kwargs": {"enable_thinking": true},
    "response_format": {"type": "json_schema", "json_schema": {"name": "a", "strict": true, "schema":
      {"type": "object", "additionalProperties": false, "required": ["seen", "place", "end"],
       "properties": {"seen": {"type": "string", "minLength": 20, "maxLength": 40},
                      "place": {"enum": ["top right", "top left", "middle"]},
                      "end": {"const": "before the mark and after it"}}}}},
    "stop": ["the mark"], "max_tokens": 150, "logprobs": true, "top_k": 0,
    "repetition_penalty": 1.3, "frequency_penalty": 0.5, "presence_penalty": 0.5})",
                        "the body");
  body["messages"][0]["content"][0]["image_url"]["url"] = (sample_ / "picture.png").string();
  body["thinking_budget"] = kBudget;
  // The sample was never taught to think, so its prompt opens a thought that it may not end.
  const std::vector<TokenId> opening = tokenizer_->EncodeRaw("<|channel>thought\n");
  body["logit_bias"] = {{Id("<channel|>"), -100}, {Id("<turn|>"), -100}};

  // Prompts differ in length by more than a reply, so that a position tells whose it is.
  std::vector<Request> requests;
  std::string text = "Describe this image.";
  for (const double temperature : {0.0, 1.0, 2.0}) {
    body["messages"][0]["content"][1]["text"] = text;
    body["temperature"] = temperature;
    body["seed"] = requests.size();
    std::vector<TokenId>& prompt = requests.emplace_back(FromBody(body)).prompt;
    prompt.insert(prompt.end(), opening.begin() + 1, opening.end());  // Less its <bos>.
    for (int i = 0; i < 30; ++i) text += " Why is the sky blue?";
  }

  std::vector<Reply> truths;
  std::map<int, TokenId> right;
  for (const Request& request : requests) {
    const Reply truth = Engine(model_, tokenizer_, {.threads = 1, .kv_bits = 8}).Run(request);
    ASSERT_EQ(truth.reasoning_tokens, kBudget);
    ASSERT_TRUE(truth.text.starts_with('{')) << truth.text;
    ASSERT_TRUE(truth.text.ends_with("\"before ")) << truth.text;
    for (int i = 0; i < std::ssize(truth.tokens); ++i) {
      ASSERT_TRUE(right.emplace(truth.prompt_tokens + i, truth.tokens[i]).second);
    }
    truths.push_back(truth);
  }
  Request unpenalised = requests[0];
  unpenalised.sampling.repetition_penalty = 1;
  unpenalised.sampling.frequency_penalty = unpenalised.sampling.presence_penalty = 0;
  ASSERT_NE(Engine(model_, tokenizer_, {.threads = 1, .kv_bits = 8}).Run(unpenalised).tokens,
            truths[0].tokens);

  const EngineOptions trained =
      WithDrafter({.threads = 1, .kv_bits = 8, .retention = Retention::kEverything});
  // Its runs of right guesses cross the end of the budget and of the stop string.
  EngineOptions mostly_right = trained;
  mostly_right.draft.script = [&right](int position, TokenId guess) {
    return right.contains(position) && position % 13 != 0 ? right.at(position) : guess;
  };
  EngineOptions always_wrong = trained;
  always_wrong.draft.width = 2;
  always_wrong.draft.script = [&right](int position, TokenId /*guess*/) {
    return right[position] ^ 1;
  };
  EngineOptions lookup = trained;
  lookup.draft = {.lookup = true, .adaptive = false};

  const std::pair<std::string, EngineOptions> ways[] = {{"trained", trained},
                                                        {"mostly right", mostly_right},
                                                        {"always wrong", always_wrong},
                                                        {"lookup", lookup}};
  for (const auto& [name, options] : ways) {
    SCOPED_TRACE(name);
    Engine engine(model_, tokenizer_, options);
    Request earlier = requests[0];
    earlier.max_tokens = 1;
    engine.Run(earlier);

    std::vector<Reply> replies(requests.size());
    std::vector<bool> spoke(requests.size());
    for (size_t i = 0; i < requests.size(); ++i) {
      Request request = requests[i];
      request.on_delta = [&spoke, i](const Delta& /*delta*/) { spoke[i] = true; };
      engine.Submit(request, [&replies, i](Reply reply) { replies[i] = std::move(reply); });
    }
    bool all_in_one_step = false;
    while (engine.Step()) {
      all_in_one_step |= std::ranges::count(spoke, false) == 0;
      spoke.assign(spoke.size(), false);
    }
    EXPECT_TRUE(all_in_one_step);
    for (size_t i = 0; i < requests.size(); ++i) {
      EXPECT_EQ(Seen(replies[i]), Seen(truths[i])) << i;
      EXPECT_GE(replies[i].cached_tokens, requests[i].media.at(0).end()) << i;
    }
    const DraftCounters counters = engine.draft_counters();
    EXPECT_GT(counters.drafted, counters.accepted);
    if (name == "always wrong") {
      EXPECT_EQ(counters.accepted, 0);
    } else {
      EXPECT_GT(counters.accepted, name == "mostly right" ? std::ssize(right) / 2 : 0);
    }
  }
}

TEST_F(SpeculationTogether, TwoCallsAreTheSameInGroupsOfOneToEightTokens) {
  Json body = ParseJson(R"({
    "messages": [{"role": "user", "content": "What is the weather in Oslo?"}],
    "tools": [{"type": "function", "function": {
      "name": "get_weather", "description": "Get the weather in a city.",
      "parameters": {"type": "object", "properties": {"city": {"enum": ["Oslo"]}},
                     "required": ["city"]}}}],
    "tool_choice": "required", "temperature": 0, "max_tokens": 100})",
                        "the body");
  body["logit_bias"] = {{Id("<|tool_call>"), 100}};  // The sample would make only one.
  Request request = FromBody(body);
  request.max_tool_calls = 2;
  std::vector<std::tuple<int, std::string, std::string>> deltas;
  request.on_delta = [&deltas](const Delta& delta) {
    for (const ToolCallDelta& call : delta.calls) {
      deltas.emplace_back(call.index, call.name, call.arguments);
    }
  };
  const Reply truth = Engine(model_, tokenizer_, {.threads = 1}).Run(request);
  const auto true_deltas = std::exchange(deltas, {});
  ASSERT_EQ(truth.tool_calls.size(), 2U);
  EXPECT_EQ(truth.tool_calls[1].arguments, R"({"city":"Oslo"})");

  EngineOptions options = WithDrafter({.threads = 1, .retention = Retention::kEverything});
  options.draft.script = [&truth](int position, TokenId guess) {
    const int index = position - truth.prompt_tokens;
    return index < std::ssize(truth.tokens) ? truth.tokens[index] : guess;
  };
  Engine engine(model_, tokenizer_, options);
  for (int group = 1; group <= 8; ++group) {
    request.draft_width = group - 1;
    const Reply reply = engine.Run(request);
    EXPECT_EQ(Seen(reply), Seen(truth)) << group;
    EXPECT_EQ(std::exchange(deltas, {}), true_deltas) << group;
    EXPECT_GE(reply.accepted_tokens, (std::ssize(truth.tokens) - 1) / group * (group - 1) - 1);
  }
}

}  // namespace
}  // namespace culet
