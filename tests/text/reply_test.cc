// From tokens to what the user sees.
#include <gmock/gmock.h>

#include <random>

#include "base/json.h"
#include "base/utf8.h"
#include "text/chat/chat.h"
#include "text/reply/call_reader.h"
#include "text/reply/reply_parser.h"
#include "text/reply/stop_strings.h"
#include "text/small_vocabulary.h"

namespace culet {
namespace {

const Tokenizer& Small() {
  static const Tokenizer tokenizer(SmallVocabulary());
  return tokenizer;
}

std::vector<TokenId> PromptWithTools() {
  const ChatRequest request = {.messages = {TextMessage("user", "Q")},
                               .tools = {{.name = "f"}, {.name = "make-pdf"}, {.name = "a:b"}}};
  return EncodeChat(Small(), request, ChatFormat::kGemma4Large);
}

// "reasoning|text|calls". In `reply`, a backtick stands for the quote token.
std::string Parse(std::string_view reply, const std::vector<TokenId>& prompt = PromptWithTools(),
                  bool raw = false) {
  std::string spelled;
  for (const char c : reply) spelled += c == '`' ? "<|\"|>" : std::string(1, c);
  ReplyParser parser(Small(), prompt, raw);
  ReplyParser::Output all;
  std::vector<ParsedCall> streamed;
  const auto add = [&](const ReplyParser::Output& output) {
    for (const ReplyParser::CallPiece& piece : output.calls) {
      EXPECT_EQ(piece.index + 1, std::ssize(streamed) + (piece.name.empty() ? 0 : 1));
      if (!piece.name.empty()) streamed.push_back({piece.name});
      streamed.back().arguments += piece.arguments;
      EXPECT_TRUE(IsValidUtf8(piece.arguments));
    }
    EXPECT_TRUE(IsValidUtf8(output.reasoning) && IsValidUtf8(output.text));
    all.reasoning += output.reasoning;
    all.text += output.text;
  };
  const std::vector<TokenId> tokens = Small().EncodeRaw(spelled);
  for (size_t i = 1; i < tokens.size(); ++i) add(parser.Push(tokens[i]));
  add(parser.Finish());
  std::string calls;
  EXPECT_EQ(streamed.size(), parser.calls().size());
  for (size_t i = 0; i < streamed.size(); ++i) {
    const ParsedCall& call = parser.calls().at(i);
    EXPECT_EQ(streamed[i].name + streamed[i].arguments, call.name + call.arguments);
    EXPECT_TRUE(IsValidUtf8(call.name));
    if (!call.complete) continue;
    EXPECT_TRUE(ParseJson(call.arguments, "arguments").is_object());
    calls += call.name + call.arguments;
  }
  return all.reasoning + "|" + all.text + "|" + calls;
}

std::string ParseCall(const std::string& call) {
  return Parse("<|tool_call>" + call + "<tool_call|>");
}

TEST(ReplyParser, KeepsReasoningApartFromTheAnswer) {
  EXPECT_EQ(Parse("<|channel>thought\nHm, é.<channel|>Blue 😀"), "Hm, é.|Blue 😀|");
  EXPECT_EQ(Parse("<|channel>thought\ncut sho"), "cut sho||");
  EXPECT_EQ(Parse("<|channel>though so<channel|>A"), "though so|A|");
}

TEST(ReplyParser, StartsWhereThePromptEnds) {
  EXPECT_EQ(Parse("R<channel|>A", Small().EncodeRaw("<|channel>thought\n")), "R|A|");
  EXPECT_EQ(Parse("thought\nR<channel|>A", Small().EncodeRaw("<|channel>")), "R|A|");
  EXPECT_EQ(Parse("R<channel|>A", Small().EncodeRaw("<|channel>thought\nEarlier ")), "R|A|");
  EXPECT_EQ(Parse("A", Small().EncodeRaw("<|channel>thought\n<channel|>")), "|A|");
  EXPECT_EQ(Parse("A", Small().Encode("<|channel>thought\n")), "|A|");
  EXPECT_EQ(Parse("A", {}), "|A|");
}

TEST(ReplyParser, ShowsNoStrayMarkerOrLabel) {
  EXPECT_EQ(Parse("<|channel><|channel>thought\nR<channel|>A"), "R|A|");
  EXPECT_EQ(Parse("<|channel>thought\n<|channel>thought\nR<channel|>A"), "R|A|");
  EXPECT_EQ(Parse("<|channel>thought<channel|>A"), "|A|");
  EXPECT_EQ(Parse("thought\n<channel|>A"), "|A|");
  EXPECT_EQ(Parse("<channel|>A<channel|>B<tool_call|>"), "|AB|");
}

TEST(ReplyParser, LeavesProseAlone) {
  for (const std::string text : {"thought", "thought\nis a noun", "call: me", "call:g{}", " \n x",
                                 "Then call:f{} runs.", "call:f"}) {
    EXPECT_EQ(Parse(text), "|" + text + "|");
  }
}

TEST(ReplyParser, StreamsTextAsSoonAsItIsWhole) {
  ReplyParser parser(Small(), PromptWithTools(), /*raw=*/false);
  EXPECT_EQ(parser.Push('H').text, "H");
  EXPECT_EQ(parser.Push(0xC3).text, "");
  EXPECT_EQ(parser.Push(0xA9).text, "é");
  EXPECT_EQ(parser.Push(0xC3).text, "");
  EXPECT_EQ(parser.Finish().text, "\uFFFD");
}

TEST(ReplyParser, MarkersSpelledAsTextAreText) {
  const std::string_view spelled = "<|channel>x<channel|><|tool_call>call:f{}<tool_call|>";
  ReplyParser parser(Small(), PromptWithTools(), /*raw=*/false);
  std::string text;
  for (const TokenId token : Small().Encode(spelled)) text += parser.Push(token).text;
  EXPECT_EQ(text, spelled);
}

TEST(ReplyParser, RawInterpretsNothing) {
  EXPECT_EQ(Parse("R<channel|><|tool_call>call:f{}", Small().EncodeRaw("<|channel>"), true),
            "|R<channel|><|tool_call>call:f{}|");
}

TEST(ReplyParser, StringsArriveByteForByte) {
  EXPECT_EQ(ParseCall("call:write-file{content:`if (x) {`}"),
            R"(||write-file{"content":"if (x) {"})");
  EXPECT_EQ(ParseCall("call:f{s:` \"a\\n\"\n\x01 a:b,c `,xml:lang:`é`}"),
            R"(||f{"s":" \"a\\n\"\n\u0001 a:b,c ","xml:lang":"é"})");
}

TEST(ReplyParser, NumbersKeepTheirDigits) {
  EXPECT_EQ(ParseCall("call:f{a:[123456789012345678901234,1e-07,-2.50,007,1e999]}"),
            R"(||f{"a":[123456789012345678901234,1e-07,-2.50,"007","1e999"]})");
}

TEST(ReplyParser, RecoversCallsInOtherNotations) {
  for (const char* call : {"call:f(a=1)", "f{a:1}", ":f{a:1}", " call: f { \"a\" : 1 , } ",
                           "call:f({'a':1})", "call:f{`a`:1}", "<|tool_call>call:f{a:1}"}) {
    EXPECT_EQ(ParseCall(call), R"(||f{"a":1})") << call;
  }
  EXPECT_EQ(ParseCall(R"(call:f{a:New York,b:'it\'s',c:"\ud83d\ude00\n",d:True,e:g(1,2),u:x://y})"),
            R"x(||f{"a":"New York","b":"it's","c":"😀\n","d":true,"e":"g(1,2)","u":"x://y"})x");
}

TEST(ReplyParser, DropsAnInventedPrefixOfADeclaredName) {
  EXPECT_EQ(ParseCall("call:x:y:make-pdf{}"), "||make-pdf{}");
  EXPECT_EQ(ParseCall("call:a:b{}"), "||a:b{}");
  EXPECT_EQ(ParseCall("call:x:y{}"), "||x:y{}");
}

TEST(ReplyParser, SurvivesMissingMarkersAroundACall) {
  EXPECT_EQ(Parse("<|channel>thought\nR<|tool_call>call:f{}<tool_call|>"), "R||f{}");
  EXPECT_EQ(Parse("<|channel>thought\nR<channel|>call:f{a:`x`}"), R"(R||f{"a":"x"})");
  EXPECT_EQ(Parse("<|tool_call>call:f{}<|tool_call>call:a:b{}"), "||f{}a:b{}");
  EXPECT_EQ(Parse("A<|tool_call>call:f{},call:f{} B<tool_call|>C"), "|A BC|f{}f{}");
}

TEST(ReplyParser, AnUnreadableCallComesBackAsText) {
  const std::string deep = "call:f{a:" + std::string(10000, '[');
  for (const std::string& call : {std::string("call:f{a:1"), std::string("call:f{a}"),
                                  std::string("I will (not)"), std::string(), deep}) {
    EXPECT_EQ(ParseCall(call), "|<|tool_call>" + call + "<tool_call|>|");
  }
  EXPECT_EQ(Parse("<|tool_call>call:f{a:`cut"), "|<|tool_call>call:f{a:<|\"|>cut|");
  EXPECT_EQ(Parse("call:f{a"), "|call:f{a|");
}

TEST(ReplyParser, AnyTokensGiveValidTextAndValidJson) {
  constexpr std::string_view kFragments[] = {"<|channel>",
                                             "<channel|>",
                                             "<|tool_call>",
                                             "<tool_call|>",
                                             "<|tool_call>call:f{a:",
                                             "`",
                                             "`",
                                             "}",
                                             "}",
                                             "{",
                                             "[",
                                             "]",
                                             "(",
                                             ")",
                                             ",",
                                             ":",
                                             "=",
                                             "'",
                                             "\"",
                                             "\\",
                                             "\\ud83d",
                                             "1",
                                             "-",
                                             "a",
                                             " ",
                                             "\xFF",
                                             "\xC3",
                                             "\xA9",
                                             "thought\n",
                                             "call:f{",
                                             "<eos>"};
  std::mt19937 random(1);
  const std::vector<TokenId> prompt = PromptWithTools();
  int with_calls = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string reply = "<|tool_call>call:f{a:";
    for (int i = 0; i < 10; ++i) reply += kFragments[random() % std::size(kFragments)];
    with_calls += !Parse(reply, prompt).ends_with('|');
  }
  EXPECT_GT(with_calls, 125);
}

TEST(ReplyParser, ALongArgumentIsStreamedAsItComes) {
  ReplyParser parser(Small(), PromptWithTools(), /*raw=*/false);
  for (const TokenId token : Small().EncodeRaw("<|tool_call>call:f{text:<|\"|>"))
    parser.Push(token);
  for (int i = 0; i < 5000; ++i) ASSERT_EQ(parser.Push('\n').calls.at(0).arguments, "\\n");
}

// "name|arguments|rest", where the text comes in pieces of the sizes that `next_size` gives.
template <typename NextSize>
std::string ReadInPieces(std::string_view text, const CallHints& hints, const NextSize& next_size) {
  CallReader reader(hints);
  std::string json;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, next_size());
    text.remove_prefix(piece.size());
    reader.Push(piece);
    json += reader.TakeJson();
  }
  reader.Finish();
  const bool complete = reader.status() == CallReader::Status::kComplete;
  return reader.name() + "|" + json + reader.TakeJson() + "|" +
         std::string(complete ? reader.rest() : "unreadable");
}

TEST(CallReader, KnowsDeclaredNamesAndKeysWhateverTheyHold) {
  const CallHints hints = {.names = {"a", "a (b) {c", "x y"}, .odd_keys = {"k:", "k:l", "p,q=r"}};
  const auto read = [&](std::string_view text) {
    return ReadInPieces(text, hints, [] { return 1; });
  };
  EXPECT_EQ(read("call:a (b) {c{k:l:1,k::2,p,q=r:[3],k:4}"),
            R"(a (b) {c|{"k:l":1,"k:":2,"p,q=r":[3],"k":4}|)");
  EXPECT_EQ(read("call:a (b=1)"), R"(a|{"b":1}|)");
  EXPECT_EQ(read("call:x y{}!"), "x y|{}|!");
}

TEST(CallReader, GivesTheSameCallHoweverTheTextIsCut) {
  constexpr std::string_view kFragments[] = {"\xFF", "\xFFs\xFF", "}",   "}",       "{k:",     "[",
                                             "]",    ")",         ",",   ",k:l:",   ",m=",     ":",
                                             "'",    "\"",        "\\",  "\\ud83d", "\\ude00", "1",
                                             "e",    " ",         "true"};
  constexpr std::string_view kStarts[] = {"call:f{a:", "call:f(a=", "f({a:", " call:f{g{k:"};
  const CallHints hints = {.names = {"f", "f{g"}, .odd_keys = {"k:l"}};
  std::mt19937 random(3);
  int complete = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text(kStarts[random() % std::size(kStarts)]);
    for (int i = 0; i < 10; ++i) text += kFragments[random() % std::size(kFragments)];
    const std::string whole = ReadInPieces(text, hints, [&] { return text.size(); });
    ASSERT_EQ(ReadInPieces(text, hints, [] { return 1; }), whole) << text;
    ASSERT_EQ(ReadInPieces(text, hints, [&] { return 1 + random() % 8; }), whole) << text;
    complete += !whole.ends_with("unreadable");
  }
  EXPECT_GT(complete, 200);
}

TEST(StopStrings, HoldsBackOnlyAPossibleStart) {
  StopStrings stops({"END"});
  EXPECT_EQ(stops.Push("a EN"), "a ");
  EXPECT_EQ(stops.Push("x E"), "ENx ");
  EXPECT_EQ(stops.Finish(), "E");
  EXPECT_FALSE(stops.stopped());
}

TEST(StopStrings, RefusesAnEmptyString) { EXPECT_THROW(StopStrings({""}), Error); }

// The text before the stop string that is complete first, by brute force.
std::optional<std::string> BeforeStop(std::string_view text,
                                      const std::vector<std::string>& stops) {
  for (size_t end = 0; end <= text.size(); ++end) {
    for (size_t start = 0; start < end; ++start) {
      if (std::ranges::count(stops, text.substr(start, end - start)) > 0) {
        return std::string(text.substr(0, start));
      }
    }
  }
  return std::nullopt;
}

TEST(StopStrings, GivesTheSameTextHoweverItIsCut) {
  std::mt19937 random(2);
  const auto word = [&](size_t length) {
    std::string text;
    for (size_t i = 0; i < length; ++i) text += random() % 2 == 0 ? "é" : "è";
    return text;
  };
  for (int round = 0; round < 2000; ++round) {
    const std::vector<std::string> strings = {word(2 + random() % 5), word(2 + random() % 5)};
    StopStrings stops(strings);
    std::string text;
    std::string shown;
    while (text.size() < 30) {
      const std::string piece = word(random() % 4);
      text += piece;
      shown += stops.Push(piece);
      ASSERT_TRUE(IsValidUtf8(shown));
    }
    const std::optional<std::string> expected = BeforeStop(text, strings);
    ASSERT_EQ(shown + stops.Finish(), expected.value_or(text));
    ASSERT_EQ(stops.stopped(), expected.has_value());
  }
}

}  // namespace
}  // namespace culet
