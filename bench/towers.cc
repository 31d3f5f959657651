// towers VARIANT image|audio TOKENS [THREADS [LAYERS]]: times an encoder of a variant's published
// geometry, with random BF16 weights, and prints the fastest of three runs as JSON. CULET_ISA
// applies. Set its rates beside those of `limits`.

#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "base/error.h"
#include "base/format.h"
#include "base/machine.h"
#include "checkpoint/encoders/media.h"
#include "checkpoint/synthetic/synthetic.h"
#include "checkpoint/synthetic/synthetic_media.h"
#include "engine/encode/media_encoder.h"

namespace culet {
namespace {

constexpr int kRuns = 3;
constexpr int kMostOfAnything = 2000;

[[noreturn]] void FailUsage() {
  FailWrongCall("usage: towers VARIANT image|audio TOKENS [THREADS [LAYERS]], each from 1 to {}",
                kMostOfAnything);
}

int Count(std::string_view text) {
  int count = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), count).ptr;
  if (end != text.data() + text.size() || count < 1 || count > kMostOfAnything) FailUsage();
  return count;
}

// As near to a square as has exactly this many tokens.
MediaInput NoiseImage(int tokens) {
  constexpr int kSide = kVisionPatchSide * kVisionPoolSide;
  auto rows = static_cast<int>(std::sqrt(tokens));
  while (tokens % rows != 0) --rows;
  Image image{tokens / rows * kSide, rows * kSide};
  image.pixels.resize(size_t{3} * image.width * image.height);
  std::minstd_rand random;
  for (uint8_t& value : image.pixels) value = static_cast<uint8_t>(random() >> 8);
  return {.image = std::move(image), .tokens = tokens};
}

MediaInput NoiseSound(int tokens) {
  std::vector<float> samples(size_t{kAudioSamplesPerToken} * tokens);
  std::minstd_rand random;
  for (float& sample : samples) sample = static_cast<float>(random() % 1001) / 1000 - 0.5F;
  return {.kind = MediaKind::kAudio, .samples = std::move(samples), .tokens = tokens};
}

ProfileEntry Total(std::span<const ProfileEntry> entries) {
  ProfileEntry total{"all"};
  for (const ProfileEntry& entry : entries) {
    total.seconds += entry.seconds;
    total.multiply_adds += entry.multiply_adds;
  }
  return total;
}

std::string AsJson(const ProfileEntry& entry) {
  return fmt::format(R"({{"operation":"{}","ms":{:.1f},"gmac_per_s":{:.1f}}})", entry.operation,
                     entry.seconds * 1e3, entry.multiply_adds / entry.seconds / 1e9);
}

void TimeEncoder(std::span<char*> arguments) {
  if (arguments.size() < 4 || arguments.size() > 6) FailUsage();
  const std::string_view kind = arguments[2];
  if (kind != "image" && kind != "audio") FailUsage();
  const int tokens = Count(arguments[3]);
  const int threads = arguments.size() > 4 ? Count(arguments[4]) : DefaultThreadCount();
  MediaGeometry geometry = VariantMedia(arguments[1]);
  if (arguments.size() > 5) {
    if (geometry.vision) geometry.vision->layers = Count(arguments[5]);
    if (geometry.audio) geometry.audio->layers = Count(arguments[5]);
  }
  Checkpoint checkpoint{.path = arguments[1], .config = VariantConfig(arguments[1])};
  AddSyntheticMedia(checkpoint, geometry, Format::kBf16, 1);

  const char* isa = std::getenv("CULET_ISA");
  const auto backend =
      MakeCpuBackend({}, {.threads = threads, .profile = true, .isa = isa != nullptr ? isa : ""});
  backend->Load({});
  MediaEncoder encoder(checkpoint, *backend);
  const MediaInput input = kind == "image" ? NoiseImage(tokens) : NoiseSound(tokens);
  std::vector<ProfileEntry> fastest;
  for (int run = 0; run < kRuns; ++run) {
    encoder.Encode(input);
    std::vector<ProfileEntry> entries = backend->TakeProfile();
    if (run == 0 || Total(entries).seconds < Total(fastest).seconds) fastest = std::move(entries);
  }
  fmt::print(R"({{"isa":"{}","threads":{},"profile":[)"
             "\n{}",
             backend->Name(), threads, AsJson(Total(fastest)));
  for (const ProfileEntry& entry : fastest) fmt::print(",\n{}", AsJson(entry));
  fmt::print("]}}\n");
}

}  // namespace
}  // namespace culet

int main(int argc, char** argv) {
  try {
    culet::TimeEncoder({argv, static_cast<size_t>(argc)});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "towers: error: %s\n", error.what());
    const auto* ours = dynamic_cast<const culet::Error*>(&error);
    return ours != nullptr && ours->kind() == culet::ErrorKind::kWrongCall ? 2 : 1;
  }
}
