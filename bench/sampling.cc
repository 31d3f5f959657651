// What choosing a token costs, with and without a grammar. See docs/structured-output.md.
//   xz -dc tests/data/google/tokenizer.json.xz | build/sampling [ROUNDS]

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "base/format.h"
#include "base/json.h"
#include "base/text_file.h"
#include "engine/generate/generation.h"
#include "frontend/request_fields.h"

namespace culet {
namespace {

constexpr int kPromptTokens = 4000;

constexpr std::string_view kSchema = R"({"type":"object","additionalProperties":false,
  "required":["title","status","items","notes"],"properties":{
    "title":{"type":"string","maxLength":40},
    "status":{"enum":["open","shipped","returned"]},
    "items":{"type":"array","maxItems":8,"items":{"$ref":"#/$defs/item"}},
    "notes":{"anyOf":[{"type":"string"},{"type":"null"}]},
    "labels":{"type":"object","additionalProperties":{"type":"string"}}},
  "$defs":{"item":{"type":"object","additionalProperties":false,"required":["name","count"],
    "properties":{"name":{"type":"string"},"count":{"type":"integer","minimum":1,"maximum":500},
      "price":{"type":"number"},"parts":{"type":"array","items":{"$ref":"#/$defs/item"}}}}}})";

constexpr std::string_view kJsonReply = R"({
  "title": "Order for the workshop in Tromsø",
  "status": "shipped",
  "items": [
    {"name": "Bench vice, 125 mm", "count": 2, "price": 89.5},
    {"name": "Chisel set", "count": 12, "parts": [{"name": "Leather roll", "count": 1}]}
  ],
  "notes": "Leave it at the back door if nobody answers.\nThe customer wrote: \"no rush\".",
  "labels": {"carrier": "post", "delivery window": "morning"}
})";

// A backtick stands for the quote token.
constexpr std::string_view kCallReply =
    "<|tool_call>call:order{items:[{count:2,name:`Bench vice, 125 mm`,price:89.5},{count:12,"
    "name:`Chisel set`,parts:[{count:1,name:`Leather roll`}]}],labels:{carrier:`post`,"
    "delivery window:`morning`},notes:`Leave it at the back door if nobody answers.\n"
    "The customer wrote: \"no rush\".`,status:`shipped`,title:`Order for the workshop in Tromsø`}"
    "<tool_call|>";

// Stands in for a back end.
class OneRow final : public Runner {
 public:
  std::vector<float> logits;

  void Start(const Step& /*step*/) override {}
  bool Continue(Deadline /*deadline*/) override { return true; }

 private:
  std::span<float> OutputRow(int /*row*/, int /*output*/) override { return logits; }
};

struct Case {
  const char* name;
  std::string fields;
  std::string_view reply = kJsonReply;
};

// Of CPU time, which other programs disturb less than they do the clock.
template <typename Action>
double Milliseconds(const Action& action) {
  timespec start;
  timespec end;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  action();
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
  return 1e3 * (end.tv_sec - start.tv_sec) + 1e-6 * (end.tv_nsec - start.tv_nsec);
}

std::vector<TokenId> EncodeReply(const Tokenizer& tokenizer, std::string_view reply) {
  std::string text;
  for (const char c : reply) text += c == '`' ? "<|\"|>" : std::string(1, c);
  std::vector<TokenId> tokens = tokenizer.EncodeRaw(text + "<turn|>");
  tokens.erase(tokens.begin());
  return tokens;
}

// The logits are noise, but for the reply's next token, which is far ahead.
void Measure(const Case& test, const Tokenizer& tokenizer, int rounds) {
  const Json body =
      ParseJson(fmt::format(R"({{"messages":[{{"role":"user","content":"Order."}}],"seed":1,{}}})",
                            test.fields),
                test.name);

  Request request;
  const double compile =
      Milliseconds([&] { request = CompileRequest(ReadChatBody(body, {}), tokenizer); });
  std::mt19937 random(1);
  std::normal_distribution<float> normal(-8, 3);
  std::vector<float> noise(tokenizer.size());
  for (float& logit : noise) logit = normal(random);
  for (int i = 0; i < kPromptTokens; ++i) request.prompt.push_back(1000 + random() % 1500);

  Checkpoint checkpoint;
  checkpoint.config.vocab_size = tokenizer.size();
  checkpoint.config.logit_softcap = 30;
  const std::vector<TokenId> reply = EncodeReply(tokenizer, test.reply);
  std::vector<std::vector<double>> times(reply.size());
  OneRow runner;
  for (int round = 0; round < rounds; ++round) {
    Generation generation(request, static_cast<int>(reply.size()), checkpoint, &tokenizer);
    for (size_t i = 0; i < reply.size(); ++i) {
      runner.logits = noise;
      runner.logits[reply[i]] = 100;
      times[i].push_back(
          Milliseconds([&] { generation.Accept(generation.first_wanted(), {runner}); }));
      if (generation.tokens().back() != reply[i]) Fail("{}: token {} was refused", test.name, i);
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& token : times) {
    std::ranges::sort(token);
    medians.push_back(token[token.size() / 2]);
  }
  fmt::print("| {} | {:.2f} | {:.2f} | {:.2f} |\n", test.name,
             std::accumulate(medians.begin(), medians.end(), 0.0) / medians.size(),
             std::ranges::max(medians), compile);
}

void MeasureAll(int rounds) {
  const Tokenizer tokenizer(ParseTokenizerJson(ReadTextFile("/dev/stdin"), "standard input"));
  fmt::print("Indexing {} tokens: {:.0f} ms\n\n", tokenizer.size(),
             Milliseconds([&] { tokenizer.index(); }));
  fmt::print(
      "| Request | Mean token, ms | Slowest token, ms | Compiling, ms |\n|---|---|---|---|\n");
  const Case cases[] = {
      {"Greedy", R"("temperature":0)"},
      {"Top-k 64, top-p 0.95 (the default)", R"("top_k":64)"},
      {"No top-k", R"("top_k":0)"},
      {"All three penalties",
       R"("repetition_penalty":1.05,"frequency_penalty":0.1,"presence_penalty":0.1)"},
      {"`top_logprobs` 5", R"("top_logprobs":5)"},
      {"`json_object`", R"("response_format":{"type":"json_object"})"},
      {"`json_schema`",
       fmt::format(R"("response_format":{{"type":"json_schema","json_schema":{{"schema":{}}}}})",
                   kSchema)},
      {"A required call, same schema",
       fmt::format(R"("tool_choice":"required",
                   "tools":[{{"function":{{"name":"order","strict":true,"parameters":{}}}}}])",
                   kSchema),
       kCallReply}};
  for (const Case& test : cases) Measure(test, tokenizer, rounds);
}

}  // namespace
}  // namespace culet

int main(int argc, char** argv) try {
  culet::MeasureAll(argc > 1 ? std::max(std::stoi(argv[1]), 1) : 9);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
