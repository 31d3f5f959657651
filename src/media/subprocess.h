// Runs another program, with no shell between, on a file's bytes.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "media/media_file.h"

namespace culet {

struct ProgramResult {
  enum class Ending : uint8_t { kSucceeded, kFailed, kNotInstalled, kTooSlow, kTooMuchOutput };

  Ending ending = Ending::kFailed;
  std::string output;
  std::string errors;
};

// Keeps a private, nameless copy of the input, which each run reads as its standard input.
class Subprocesses {
 public:
  explicit Subprocesses(const MediaFile& input);
  ~Subprocesses();
  Subprocesses(const Subprocesses&) = delete;
  Subprocesses& operator=(const Subprocesses&) = delete;

  // `words[0]` is looked for on the PATH. The program is killed at either limit.
  ProgramResult Run(std::vector<std::string> words, std::chrono::milliseconds time_limit,
                    int64_t max_output_bytes);

 private:
  class TemporaryFile;
  std::unique_ptr<TemporaryFile> input_;
};

}  // namespace culet
