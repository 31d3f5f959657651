// encode_prompt MODEL exact|fast REQUEST FOLDER [PROJECTOR]
//
// Writes the stages of a chat request's media into FOLDER: N.ppm or N.mel for item N, and `soft`
// with all the soft tokens. Numbers are float32, row after row.

#include <filesystem>
#include <fstream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "base/environment.h"
#include "base/format.h"
#include "base/json.h"
#include "checkpoint/encoders/media.h"
#include "engine/encode/media_encoder.h"
#include "engine/prompt/prompt_builder.h"
#include "frontend/request_fields.h"
#include "media/mel.h"
#include "model/text_tower.h"

namespace culet {
namespace {

template <typename Value>
void Append(const std::filesystem::path& path, const std::vector<Value>& values) {
  std::ofstream(path, std::ios::binary | std::ios::app)
      .write(reinterpret_cast<const char*>(values.data()),
             static_cast<std::streamsize>(values.size() * sizeof(Value)));
}

void WriteFeatures(const MediaInput& input, const std::string& stem) {
  if (input.kind == MediaKind::kAudio) return Append(stem + ".mel", LogMel(input.samples));
  std::ofstream(stem + ".ppm") << "P6 " << input.image.width << ' ' << input.image.height
                               << " 255\n";
  Append(stem + ".ppm", input.image.pixels);
}

void Run(const std::vector<std::string>& words) {
  const auto checkpoint = std::make_shared<Checkpoint>(OpenCheckpoint(words.at(0)));
  if (words.size() > 4) UseProjector(*checkpoint, words[4]);
  if (!checkpoint->vocabulary) throw std::invalid_argument("the model has no tokenizer");
  const PreparedPrompt prompt =
      PromptBuilder(checkpoint, std::make_shared<Tokenizer>(*checkpoint->vocabulary))
          .Build(ReadChatBody(ReadJsonFile(words.at(2)), {}).chat, {.open = MediaFile::Open});

  const auto backend =
      MakeCpuBackend(BuildTextTower(*checkpoint),
                     {.precision = words.at(1) == "exact" ? Precision::kExact : Precision::kFast,
                      .isa = std::string(Environment("CULET_ISA"))});
  backend->Load({1, 1});
  MediaEncoder encoder(*checkpoint, *backend);
  const std::filesystem::path folder = words.at(3);
  for (size_t i = 0; i < prompt.media.size(); ++i) {
    WriteFeatures(*prompt.media[i].input, folder / std::to_string(i));
    Append(folder / "soft", encoder.Encode(*prompt.media[i].input)->values);
  }
}

}  // namespace
}  // namespace culet

int main(int argc, char** argv) {
  try {
    culet::Run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
