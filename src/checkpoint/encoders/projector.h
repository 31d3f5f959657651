// A projector ("mmproj"): the GGUF file that holds a model's image and audio encoders.
#pragma once

#include <filesystem>
#include <string_view>

#include "base/error.h"
#include "checkpoint/encoders/media_source.h"
#include "checkpoint/files/config_keys.h"

namespace culet {

inline constexpr std::string_view kVisionProjectorTypes[] = {"gemma4v", "gemma4uv"};  // By kind.
inline constexpr std::string_view kAudioProjectorTypes[] = {"gemma4a", "gemma4ua"};

// A sound file, but made for another model.
class ForeignProjector : public Error {
 public:
  explicit ForeignProjector(const std::string& message) : Error(ErrorKind::kFailure, message) {}
};

// Ollama puts the encoders into the model's own file, which then serves as its projector.
bool HoldsOllamaEncoders(const ConfigKeys& keys);

// Reads its header. `text_width` is the hidden size of the model that it is to serve.
Encoders OpenProjector(const std::filesystem::path& path, int text_width);

}  // namespace culet
