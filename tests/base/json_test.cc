#include "base/json.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>

#include "base/error.h"

namespace culet {
namespace {

using namespace std::string_view_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Json, BuildsWhatTheLibraryDoes) {
  for (const char* text : {R"({"z":1,"a":[true,null,-2,2.0,{"é":"\n"},[],{}],"z":{"b":3}})", "7",
                           "18446744073709551615", "\"\""}) {
    EXPECT_EQ(DumpJson(ParseJson(text, "j")), Json::parse(text).dump());
  }
}

TEST(Json, ErrorsNameTheSourceAndTheLine) {
  EXPECT_THAT([] { ParseJson("{\n\"a\": 1,\n}\n", "config.json"); },
              ThrowsMessage<Error>(HasSubstr("config.json, line 3: not valid JSON: syntax error")));
  for (const char* text : {"", "[1", "1 2", "1e999", "\"\xFF\""}) {
    EXPECT_THAT([&] { ParseJson(text, "j"); }, ThrowsMessage<Error>(HasSubstr("j, line 1")));
  }
}

TEST(Json, LimitsNesting) {
  const auto nested = [](size_t depth) {
    return std::string(depth, '[') + std::string(depth, ']');
  };
  EXPECT_NO_THROW(ParseJson(nested(kMaxJsonDepth), "j"));
  EXPECT_THAT([&] { ParseJson(nested(kMaxJsonDepth + 1), "j"); },
              ThrowsMessage<Error>(HasSubstr("at most 128 deep")));
}

// The library's own parser takes minutes over this.
TEST(Json, ParsesALargeObject) {
  constexpr size_t kKeys = 300000;
  std::string text;
  for (size_t i = 0; i < kKeys; ++i) text += fmt::format("{}\"{}\":0", i == 0 ? '{' : ',', i);
  EXPECT_EQ(ParseJson(text + "}", "j").size(), kKeys);
}

TEST(Json, NamesUtf16WhereItIsNotRead) {
  for (const std::string_view text :
       {"\xFF\xFE{\0}\0"sv, "\xFE\xFF\0{\0}"sv, "{\0}\0"sv, "\0{\0}"sv}) {
    EXPECT_THAT([&] { ParseJson(text, "j"); }, ThrowsMessage<Error>(HasSubstr("found UTF-16")));
  }
  EXPECT_EQ(DumpJson(ParseJson("\xEF\xBB\xBF{}\r\n\r\n", "j")), "{}");
}

TEST(Json, ReadsAFileSavedAsUtf16) {
  const std::filesystem::path path = testing::TempDir() + "json_" + std::to_string(getpid());
  std::ofstream(path) << "\xFF\xFE\"\0\xE9\0\"\0\r\0\n\0"sv;
  EXPECT_EQ(DumpJson(ReadJsonFile(path)), "\"é\"");
  std::filesystem::remove(path);
}

TEST(Json, DumpsBadUtf8AsReplacements) { EXPECT_EQ(DumpJson("a\xFF"), "\"a\uFFFD\""); }

}  // namespace
}  // namespace culet
