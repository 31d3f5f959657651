// Prompts with media through the library, on the sample model.
#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "engine/engine.h"
#include "engine/prompt/media_cache.h"
#include "engine/prompt/prompt_builder.h"
#include "engine/prompt/transcription.h"

namespace culet {
namespace {

class MediaPromptTest : public testing::Test {
 protected:
  using Kind = ContentPart::Kind;

  static ChatRequest Showing(const ContentPart& part) {
    return {.messages = {{.role = "user", .parts = {part}}}, .media = {.image_tokens = 70}};
  }

  std::vector<float> AllLogits(const PreparedPrompt& prompt) const {
    std::vector<float> all;
    Request request = {.prompt = prompt.ids, .media = prompt.media, .max_tokens = 0};
    request.on_prompt_logits = [&](int, std::span<const float> logits) {
      all.insert(all.end(), logits.begin(), logits.end());
    };
    Engine(checkpoint_, tokenizer_, {.threads = 1}).Run(std::move(request));
    return all;
  }

  const std::shared_ptr<const Checkpoint> checkpoint_ =
      std::make_shared<const Checkpoint>(OpenCheckpoint(CULET_SOURCE_DIR "/sample/model"));
  const std::shared_ptr<const Tokenizer> tokenizer_ =
      std::make_shared<const Tokenizer>(checkpoint_->vocabulary.value());
  const PromptBuilder builder_{checkpoint_, tokenizer_};
  int opened_ = 0;
  PromptOptions options_ = {.open = [this](const std::string& name) {
    ++opened_;
    return MediaFile::Open(CULET_SOURCE_DIR "/sample/" + name);
  }};
};

TEST_F(MediaPromptTest, TheSamePixelsAsAPictureAndAsAFrameGiveTheSameLogits) {
  const PreparedPrompt picture = builder_.Build(Showing({Kind::kImage, "picture.png"}), options_);
  PreparedPrompt frame =
      builder_.Build(Showing({.kind = Kind::kVideo, .frames = {"picture.png"}}), options_);
  const int begin = picture.media.at(0).position - 1;
  const std::vector<TokenId> stamp(frame.ids.begin() + begin,
                                   frame.ids.begin() + frame.media.at(0).position - 1);
  ASSERT_EQ(tokenizer_->Decode(stamp), "00:00 ");
  frame.ids.erase(frame.ids.begin() + begin, frame.ids.begin() + begin + std::ssize(stamp));
  frame.media[0].position = begin + 1;
  ASSERT_NE(frame.ids, picture.ids);  // Their slots have different ids.

  const std::vector<float> logits = AllLogits(picture);
  EXPECT_EQ(logits.size(), picture.ids.size() * checkpoint_->config.vocab_size);
  EXPECT_TRUE(AllLogits(frame) == logits);
}

TEST_F(MediaPromptTest, NoPathIsOpenedUnlessTheCallerSaysHow) {
  EXPECT_THROW(builder_.Build(Showing({Kind::kImage, CULET_SOURCE_DIR "/sample/picture.png"})),
               Error);
}

TEST_F(MediaPromptTest, OptionsThatPassedNoParserAreChecked) {
  ChatRequest request = Showing({Kind::kImage, "picture.png"});
  for (const MediaOptions& wrong :
       {MediaOptions{.image_tokens = 71}, MediaOptions{.fps = 0}, MediaOptions{.max_frames = 0}}) {
    request.media = wrong;
    EXPECT_THROW(builder_.Build(request, options_), Error);
  }
  EXPECT_EQ(opened_, 0);
}

TEST_F(MediaPromptTest, ACacheSparesDecodingUntilTheBudgetChanges) {
  MediaCache cache;
  options_.cache = &cache;
  ChatRequest request = Showing({Kind::kImage, "picture.png"});
  const PreparedPrompt first = builder_.Build(request, options_);
  EXPECT_EQ(builder_.Build(request, options_).media.at(0).input, first.media.at(0).input);
  request.media.image_tokens = 140;
  EXPECT_EQ(builder_.Build(request, options_).media.at(0).input->tokens, 120);
}

TEST_F(MediaPromptTest, ACacheDropsWhatWasUsedLongestAgo) {
  MediaCache cache;
  options_.cache = &cache;
  const auto decoded = [&](const char* salt) {
    options_.cache_salt = salt;
    return builder_.Build(Showing({Kind::kImage, "picture.png"}), options_).media.at(0).input;
  };
  const auto first = decoded("a");
  const auto second = decoded("b");
  EXPECT_NE(first, second);
  EXPECT_EQ(decoded("a"), first);
  cache.SetRoom(cache.bytes() - 1);
  EXPECT_EQ(decoded("a"), first);
  EXPECT_NE(decoded("b"), second);
  cache.SetRoom(first->image.pixels.size() - 1);
  EXPECT_NE(decoded("a"), decoded("a"));
  EXPECT_EQ(cache.bytes(), 0);
}

TEST_F(MediaPromptTest, WhatDecodingKeepsIsReservedFirst) {
  for (const ContentPart& part :
       {ContentPart{Kind::kImage, "picture.png"}, ContentPart{Kind::kVideo, "clip.mp4"},
        ContentPart{.kind = Kind::kVideo, .frames = {"picture.png"}}}) {
    ChatRequest request = Showing(part);
    request.media.max_frames = 2;
    size_t reserved = 0;
    options_.reserve = [&](size_t bytes) { reserved += bytes; };
    size_t kept = 0;
    for (const PlacedMedia& item : builder_.Build(request, options_).media) {
      kept += item.input->image.pixels.size();
    }
    EXPECT_GT(reserved, kept);
  }
}

TEST_F(MediaPromptTest, ACancelEndsTheDecodingOfAClip) {
  int polls = 0;
  options_.is_cancelled = [&] { return ++polls == 3; };
  EXPECT_THROW(builder_.Build(Showing({Kind::kVideo, "clip.mp4"}), options_), Error);
  EXPECT_EQ(polls, 3);
}

TEST_F(MediaPromptTest, ATranscriptionNamesItsLanguageAndHintBeforeTheSound) {
  using namespace std::string_literals;
  const std::string second_of_silence =
      "RIFF\x24\x7D\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x80\x3E\0\0\0\x7D\0\0\x02\0\x10\0"
      "data\0\x7D\0\0"s +
      std::string(32000, '\0');
  Transcription transcription(builder_, MediaFile::FromBytes(second_of_silence, "a.wav"),
                              {.language = "de", .hint = "Culet"});
  const Request request = transcription.Next().value_or(TranscriptionPiece()).request;
  const std::string text =
      tokenizer_->Decode(std::span(request.prompt).first(request.media.at(0).position));
  EXPECT_NE(text.find("in German."), std::string::npos) << text;
  EXPECT_NE(text.find("terms: Culet"), std::string::npos) << text;
  EXPECT_EQ(request.sampling.temperature, 0);
  EXPECT_FALSE(transcription.Next());
}

}  // namespace
}  // namespace culet
