#include "base/utf8.h"

#include <gtest/gtest.h>

#include <random>

namespace culet {
namespace {

TEST(Utf8, EveryScalarValueSurvivesARoundTrip) {
  for (char32_t code = 0; code <= 0x10FFFF; code = code == 0xD7FF ? 0xE000 : code + 1) {
    std::string text;
    AppendUtf8(code, text);
    const Utf8Character read = ReadUtf8(text);
    ASSERT_TRUE(read.valid() && read.code == code && read.length == text.size()) << uint32_t{code};
  }
}

TEST(Utf8, WritesWhatTheCompilerDoes) {
  std::string text;
  for (const char32_t code : std::u32string_view(U"aé€😀")) AppendUtf8(code, text);
  EXPECT_EQ(text, "aé€😀");
}

TEST(Utf8, RefusesOverlongFormsSurrogatesAndCodesPastTheEnd) {
  for (const std::string bad : {"\xC0\x80", "\xE0\x9F\xBF", "\xF0\x8F\xBF\xBF", "\xED\xA0\x80",
                                "\xF4\x90\x80\x80", "\xF5\x80\x80\x80", "\x80", "\xE2\x82"}) {
    EXPECT_EQ(FindInvalidUtf8("é" + bad), 2);
  }
}

TEST(Utf8, ReplacesEachMaximalSubpartOnce) {
  EXPECT_EQ(RepairUtf8("x\xF1\x80\x80\xE1\x80\xC2y\x80z\x80\xBF"),
            "x\uFFFD\uFFFD\uFFFDy\uFFFDz\uFFFD\uFFFD");
  EXPECT_EQ(RepairUtf8("\xED\xA0\x80\xF0\x9F\x98"), "\uFFFD\uFFFD\uFFFD\uFFFD");
}

TEST(Utf8Decoder, GivesTheSameTextStreamedOrNot) {
  constexpr std::string_view kBytes = "a\x80\x9F\xA0\xBF\xC2\xE0\xE2\xED\xF0\xF4\xFF";
  std::mt19937 random(1);
  Utf8Decoder decoder;
  for (int round = 0; round < 5000; ++round) {
    std::string bytes;
    std::string streamed;
    for (int i = 0; i < 10; ++i) {
      bytes += kBytes[random() % kBytes.size()];
      streamed += decoder.Push({&bytes.back(), 1});
      ASSERT_TRUE(IsValidUtf8(streamed));
    }
    ASSERT_EQ(streamed + decoder.Finish(), RepairUtf8(bytes));
  }
}

}  // namespace
}  // namespace culet
