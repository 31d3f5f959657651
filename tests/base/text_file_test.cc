#include "base/text_file.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>
#include <random>

#include "base/error.h"
#include "base/log.h"

namespace culet {
namespace {

using namespace std::string_view_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

template <typename Unit>
std::string Bytes(std::basic_string_view<Unit> units, bool big_endian) {
  std::string bytes;
  for (const Unit unit : units) {
    for (size_t i = 0; i < sizeof unit; ++i) {
      bytes += static_cast<char>(unit >> 8 * (big_endian ? sizeof unit - 1 - i : i));
    }
  }
  return bytes;
}

class TextFile : public testing::Test {
 protected:
  void SetUp() override {
    sink_ = SetLogSink([this](LogLevel, std::string_view message) { warnings_ += message; });
  }
  void TearDown() override { SetLogSink(sink_); }

  std::string warnings_;
  LogSink sink_;
};

TEST_F(TextFile, DropsTheMarkAndUnifiesLineEnds) {
  EXPECT_EQ(DecodeText("\uFEFFa\r\nb\rc\n\r\r\né\r", "f"), "a\nb\nc\n\n\né\n");
  EXPECT_EQ(DecodeText("", "f"), "");
  EXPECT_EQ(DecodeText("\x1B[1mbold\f\t", "f"), "\x1B[1mbold\f\t");
  EXPECT_EQ(warnings_, "");
}

TEST_F(TextFile, ReadsMarkedUtf16AndUtf32) {
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(DecodeText(Bytes(u"\uFEFFé天😀\r\n"sv, big_endian), "f"), "é天😀\n");
    EXPECT_EQ(DecodeText(Bytes(U"\uFEFFé天😀\r\n"sv, big_endian), "f"), "é天😀\n");
  }
}

TEST_F(TextFile, RefusesUnmarkedUtf16) {
  for (const std::u16string_view text :
       {u"a", u"Why is it 😀?\r\n", u"Почему небо голубое?", u"Привет", u"空はなぜ青いのですか。\n",
        u"天空为什么是蓝色的\r\n"}) {
    for (const bool big_endian : {false, true}) {
      EXPECT_THAT([&] { DecodeText(Bytes(text, big_endian), "f"); },
                  ThrowsMessage<Error>(HasSubstr("f: line 1 is not UTF-8")));
    }
  }
}

TEST_F(TextFile, RefusesCodePagesWithTheLineAndACommand) {
  for (const char* text : {"a\r\nb\rcaf\xE9 \x93\x80\x94 \x9F", "a\n\n\xCD\xE5\xE1\xEE\n"}) {
    EXPECT_THAT([&] { DecodeText(text, "old.txt"); },
                ThrowsMessage<Error>(testing::ContainsRegex("old.txt: line 3 .*iconv -f")));
  }
}

TEST_F(TextFile, RefusesDamagedUtf8) {
  for (const char* text : {"天空\xE4\xB8", "\uFEFFa\xFF", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    EXPECT_THAT([&] { DecodeText(text, "cut.txt", 7); },
                ThrowsMessage<Error>(HasSubstr("cut.txt: line 7 is not UTF-8")));
  }
}

TEST_F(TextFile, NamesAStrayZero) {
  EXPECT_THAT([] { DecodeText("one\ntwo\0"sv, "f"); },
              ThrowsMessage<Error>(testing::ContainsRegex("line 2 .*the byte 0x00")));
}

TEST_F(TextFile, HasRoomForTextThatGrows) {
  EXPECT_EQ(DecodeText(Bytes(u"\uFEFF天空天空天"sv, false), "f"), "天空天空天");
}

TEST_F(TextFile, RefusesDamagedUtf16) {
  EXPECT_THAT([] { DecodeText("\xFF\xFEx\0y"sv, "f"); }, ThrowsMessage<Error>(HasSubstr("UTF-16")));
  EXPECT_THROW(DecodeText("\xFF\xFE\x3D\xD8"sv, "f"), Error);
}

TEST_F(TextFile, RefusesBinaryDataByName) {
  EXPECT_THAT([] { DecodeText("%PDF-1.7\n", "a.pdf"); },
              ThrowsMessage<Error>(HasSubstr("a.pdf: expected text, found a PDF")));
  EXPECT_THROW(DecodeText(std::string(64, '\0'), "f"), Error);
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string noise(512, ' ');
    for (char& byte : noise) byte = static_cast<char>(random());
    EXPECT_THROW(DecodeText(noise, "f"), Error);
  }
}

TEST_F(TextFile, ReadsAPipe) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  ASSERT_EQ(write(ends[1], "a\r\n", 3), 3);
  close(ends[1]);
  EXPECT_EQ(ReadTextFile("/dev/fd/" + std::to_string(ends[0])), "a\n");
  close(ends[0]);
}

TEST_F(TextFile, SaysWhyAPathCannotBeRead) {
  const std::filesystem::path path = testing::TempDir() + "text_file_" + std::to_string(getpid());
  EXPECT_THAT([&] { ReadTextFile(path); }, ThrowsMessage<Error>(HasSubstr(path.string())));
  EXPECT_THAT([&] { ReadTextFile(path.parent_path()); },
              ThrowsMessage<Error>(HasSubstr("directory")));
  std::ofstream(path).put('a');
  std::filesystem::resize_file(path, kMaxTextFileBytes + 1);
  EXPECT_THAT([&] { ReadTextFile(path); }, ThrowsMessage<Error>(HasSubstr("at most 256 MiB")));
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace culet
