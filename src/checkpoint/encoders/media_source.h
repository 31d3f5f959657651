// What stands behind checkpoint/encoders/media.h: each container's way of finding its encoders, run
// once.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "checkpoint/encoders/media.h"
#include "checkpoint/files/config_keys.h"

namespace culet {

struct Encoders {
  std::optional<VisionConfig> vision;
  std::optional<AudioConfig> audio;
  std::function<EncoderWeights()> bind_vision;
  std::function<EncoderWeights()> bind_audio;
  // Why one is absent, with the remedy. Empty if the model simply has none.
  std::string absence;
};

// A value that is made when it is first wanted, and again if making it failed.
template <typename Value>
class Lazy {
 public:
  template <typename Make>
  const Value& Get(const Make& make) {
    const std::lock_guard lock(mutex_);
    if (!value_) value_ = make();
    return *value_;
  }

 private:
  std::mutex mutex_;
  std::optional<Value> value_;
};

class MediaSource {
 public:
  using FetchProjector = std::function<std::optional<std::filesystem::path>()>;

  struct Readers {
    std::function<MediaConfig()> config;
    std::function<Encoders(const FetchProjector&)> encoders;
    FetchProjector fetch;  // May be null.
  };

  explicit MediaSource(Readers readers) : readers_(std::move(readers)) {}

  const Readers& readers() const { return readers_; }

  const MediaConfig& config() { return config_.Get(readers_.config); }
  const Encoders& encoders() {
    return encoders_.Get([this] { return readers_.encoders(readers_.fetch); });
  }
  const EncoderWeights& vision_weights() { return vision_.Get(encoders().bind_vision); }
  const EncoderWeights& audio_weights() { return audio_.Get(encoders().bind_audio); }

 private:
  Readers readers_;
  Lazy<MediaConfig> config_;
  Lazy<Encoders> encoders_;
  Lazy<EncoderWeights> vision_;
  Lazy<EncoderWeights> audio_;
};

// Far above any Gemma's.
inline constexpr int kMaxMediaBudget = 1 << 16;
inline constexpr int kMaxEncoderWidth = 1 << 16;
inline constexpr IntRange kEncoderWidths = {1, kMaxEncoderWidth};

// Each fails unless the sizes, each within its limit already, fit together.
void ValidateEncoder(const VisionConfig& config);
void ValidateEncoder(const AudioConfig& config);

}  // namespace culet
