#include "engine/encode/media_encoder.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "base/error.h"
#include "checkpoint/synthetic/synthetic_media.h"
#include "engine/encode/soft_token_cache.h"
#include "engine/schedule/visibility.h"
#include "media/sizes.h"

namespace culet {
namespace {

constexpr int kSoftWidth = 40;

// Its sides are in soft tokens.
std::shared_ptr<const MediaInput> NoisePicture(int columns, int rows, unsigned seed = 1,
                                               MediaKind kind = MediaKind::kImage) {
  Image image{48 * columns, 48 * rows};
  image.pixels.resize(size_t{3} * image.width * image.height);
  std::mt19937 random(seed);
  for (uint8_t& value : image.pixels) value = static_cast<uint8_t>(random());
  return MakeImageInput(kind, std::move(image), columns * rows);
}

// With towers, or with the 12B's embedders.
class Encoding : public testing::TestWithParam<bool> {
 protected:
  Encoding() {
    MediaGeometry geometry = VariantMedia(has_towers() ? "E2B" : "12B");
    geometry.vision->width = 48;
    geometry.vision->positions = has_towers() ? 30 : 10;
    if (has_towers()) {
      geometry.vision->layers = geometry.audio->layers = 2;
      geometry.vision->heads = geometry.audio->heads = 2;
      geometry.vision->head_dim = 24;
      geometry.vision->ffn_width = geometry.audio->ffn_width = 80;
      geometry.audio->width = geometry.audio->output_width = 32;
      geometry.audio->conv_channels = {8, 4};
    }
    checkpoint_.config.hidden = kSoftWidth;
    checkpoint_.config.vocab_size = 1 << 18;
    AddSyntheticMedia(checkpoint_, geometry, Format::kBf16, 1);
    backend_->Load({});
  }

  static bool has_towers() { return GetParam(); }

  static std::shared_ptr<const MediaInput> Tone(int count, float loudness = 0.5F) {
    std::vector<float> samples(count);
    for (int i = 0; i < count; ++i) samples[i] = loudness * std::sin(0.3F * static_cast<float>(i));
    return MakeAudioInput(std::move(samples),
                          has_towers() ? ConformerTokens(count) : RawAudioTokens(count));
  }

  void ExpectFailure(const MediaInput& input, const std::string& words) {
    try {
      encoder_.Encode(input);
      ADD_FAILURE() << "no error with the words: " << words;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
    }
    EXPECT_FALSE(encoder_.busy());
    EXPECT_EQ(encoder_.scratch_bytes(), 0U);
  }

  Checkpoint checkpoint_;
  const std::unique_ptr<Backend> backend_ = MakeCpuBackend({}, {.threads = 2});
  MediaEncoder encoder_{checkpoint_, *backend_};
};

INSTANTIATE_TEST_SUITE_P(With, Encoding, testing::Bool(),
                         [](const auto& test) { return test.param ? "towers" : "embedders"; });

TEST_P(Encoding, LoadsOnlyTheEncoderThatIsUsedAndHoldsWhatItSaid) {
  const auto picture = NoisePicture(2, 1);
  const MediaEncoder::Needs seeing = encoder_.Measure(*picture);
  const MediaEncoder::Needs hearing = encoder_.Measure(*Tone(2000));
  EXPECT_FALSE(seeing.loaded);
  EXPECT_EQ(encoder_.weight_bytes(), 0U);

  encoder_.Start(*picture);
  EXPECT_EQ(encoder_.weight_bytes(), seeing.weight_bytes);
  EXPECT_EQ(encoder_.scratch_bytes(), seeing.scratch_bytes);
  const auto tokens = encoder_.Continue(kNoDeadline);
  EXPECT_EQ(tokens->bytes(), seeing.token_bytes);
  EXPECT_EQ(encoder_.scratch_bytes(), 0U);
  EXPECT_TRUE(encoder_.Measure(*picture).loaded);

  encoder_.Encode(*Tone(2000));
  EXPECT_EQ(encoder_.weight_bytes(), seeing.weight_bytes + hearing.weight_bytes);
  encoder_.Unload();
  EXPECT_EQ(encoder_.weight_bytes(), 0U);
  EXPECT_EQ(encoder_.Encode(*picture)->values, tokens->values);
}

TEST_P(Encoding, NoInterruptionOrDroppedItemChangesABit) {
  for (const auto& input : {NoisePicture(6, 4), Tone(200 * 640 + 300)}) {
    const auto whole = encoder_.Encode(*input);
    encoder_.Start(*NoisePicture(3, 3, 2));
    ASSERT_EQ(encoder_.Continue(Deadline::min()), nullptr);

    encoder_.Start(*input);
    std::shared_ptr<const SoftTokens> pieced;
    while (pieced == nullptr) {
      encoder_.Measure(*Tone(700));
      pieced = encoder_.Continue(Deadline::min());
    }
    EXPECT_EQ(pieced->values, whole->values);
  }
}

TEST_P(Encoding, LoadingStopsAtDeadlinesAndADroppedLoadLeavesNothing) {
  const auto picture = NoisePicture(2, 1);
  const auto count_slices = [&](std::vector<float>& values) {
    encoder_.Start(*picture);
    for (int slices = 1;; ++slices) {
      const auto tokens = encoder_.Continue(Deadline::min());
      if (tokens == nullptr) continue;
      values = tokens->values;
      return slices;
    }
  };
  std::vector<float> first;
  std::vector<float> second;
  const int with_loading = count_slices(first);
  EXPECT_EQ(with_loading > count_slices(second), has_towers());  // An embedder has two matrices.
  EXPECT_EQ(first, second);

  encoder_.Unload();
  encoder_.Start(*picture);
  ASSERT_EQ(encoder_.Continue(Deadline::min()), nullptr);
  encoder_.Cancel();
  EXPECT_EQ(encoder_.weight_bytes() == 0, has_towers());
  EXPECT_EQ(encoder_.Encode(*picture)->values, first);
}

TEST_P(Encoding, SoundOfAnyLengthFillsExactlyItsSlots) {
  for (const int samples : {161, 320, 321, 640, 641, 800, 801, 16160, 16161}) {
    const auto sound = Tone(samples);
    EXPECT_EQ(std::ssize(encoder_.Encode(*sound)->values), sound->tokens * kSoftWidth) << samples;
  }
  ExpectFailure(*Tone(has_towers() ? 160 : 0), "too short");
}

TEST_P(Encoding, ACountThatTheFeaturesDoNotGiveIsAnError) {
  for (MediaInput input : {*NoisePicture(2, 2), *Tone(4 * 640)}) {
    input.tokens = 5;
    ExpectFailure(input, "5 slots");
    ExpectFailure(input, "4 soft tokens");
  }
}

TEST_P(Encoding, APictureThatItCannotTakeIsRefusedAndHarmsNoOther) {
  const auto widest = encoder_.Encode(*NoisePicture(10, 1));
  ExpectFailure(*NoisePicture(11, 1), "up to 480 pixels");
  ExpectFailure(*NoisePicture(1, 11), "up to 480 pixels");
  MediaInput odd = *NoisePicture(1, 1);
  odd.image.pixels.pop_back();
  ExpectFailure(odd, "should have 6912");
  odd.image.width = 47;
  ExpectFailure(odd, "multiples of 48");
  ExpectFailure(*Tone(2000, NAN), "not finite");
  EXPECT_EQ(encoder_.Encode(*NoisePicture(10, 1))->values, widest->values);
}

std::shared_ptr<const SoftTokens> HundredBytes() {
  return std::make_shared<SoftTokens>(SoftTokens{25, std::vector<float>(25)});
}

TEST(SoftTokenCache, FindsByContentAndSalt) {
  SoftTokenCache cache;
  const auto tokens = cache.Insert(*NoisePicture(2, 1), "a", HundredBytes());
  EXPECT_EQ(cache.Find(*NoisePicture(2, 1, 1, MediaKind::kVideoFrame), "a"), tokens);
  EXPECT_EQ(cache.Find(*NoisePicture(2, 1), "b"), nullptr);
  EXPECT_EQ(cache.Find(*NoisePicture(2, 1, 2), "a"), nullptr);
  EXPECT_EQ(cache.Find(*NoisePicture(1, 2), "a"), nullptr) << "the same bytes in another shape";
  EXPECT_EQ(cache.Insert(*NoisePicture(2, 1), "a", HundredBytes()), tokens);
  EXPECT_EQ(cache.bytes(), 100U);
}

TEST(SoftTokenCache, FreesTheLeastRecentlyUsedThatNobodyHolds) {
  SoftTokenCache cache;
  const auto find = [&](unsigned seed) { return cache.Find(*NoisePicture(1, 1, seed), ""); };
  const auto held = cache.Insert(*NoisePicture(1, 1, 0), "", HundredBytes());
  for (const unsigned seed : {1, 2, 3}) cache.Insert(*NoisePicture(1, 1, seed), "", HundredBytes());
  find(1);
  EXPECT_EQ(cache.idle_bytes(), 300U);
  EXPECT_EQ(cache.Free(101), 200U);
  EXPECT_NE(find(1), nullptr);
  EXPECT_EQ(find(3), nullptr);
  EXPECT_EQ(cache.Free(1000), 100U);
  EXPECT_EQ(find(0), held);
  EXPECT_EQ(cache.bytes(), 100U);
}

TEST(Visibility, OnlyPicturesSeeAheadAndOnlyOnSlidingLayers) {
  const std::vector<PlacedMedia> media = {{2, NoisePicture(3, 2)},
                                          {10, NoisePicture(2, 1, 1, MediaKind::kVideoFrame)},
                                          {14, MakeAudioInput({}, 3)}};
  const std::vector<int> ends = {1, 2, 8, 8, 8, 8, 8, 8, 9, 10, 12, 12, 13, 14, 15, 16, 17, 18};
  ModelConfig config;
  config.window = 4;
  for (const bool overlay : {true, false}) {
    config.bidirectional_images = overlay;
    for (int position = 0; position < std::ssize(ends); ++position) {
      const PerKind<Interval> visible = VisibleFrom(config, media, position);
      EXPECT_EQ(visible.sliding.begin, position < 4 ? 0 : position - 3);
      EXPECT_EQ(visible.sliding.end, overlay ? ends[position] : position + 1);
      EXPECT_EQ(visible.global.begin, 0);
      EXPECT_EQ(visible.global.end, position + 1);
    }
  }
}

}  // namespace
}  // namespace culet
