// Runs another program, with no shell between, on a file's bytes.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "media/media_file.h"

namespace culet {

struct ProgramResult {
  enum class Ending : uint8_t {
    kSucceeded,
    kFailed,
    kNotInstalled,
    kTooSlow,
    kTooMuchOutput,
    kFileSizeLimit
  };

  Ending ending = Ending::kFailed;
  std::string output;
  std::string errors;
};

// Either may be empty. What they throw ends the program.
struct ProgramWatch {
  std::function<void()> poll;  // Called every few milliseconds.
  // Told how much memory a run takes in all, before it starts and as that grows. The program is
  // stopped meanwhile, so this may wait.
  std::function<void(size_t bytes)> need;
};

// Keeps a private, nameless copy of the input, which each run reads as its standard input.
class Subprocesses {
 public:
  Subprocesses(const MediaFile& input, ProgramWatch watch);
  ~Subprocesses();
  Subprocesses(const Subprocesses&) = delete;
  Subprocesses& operator=(const Subprocesses&) = delete;

  // `words[0]` is looked for on the PATH. The program is killed at either limit. Errors start with
  // the input's name.
  ProgramResult Run(std::vector<std::string> words, std::chrono::milliseconds time_limit,
                    int64_t max_output_bytes);

 private:
  class TemporaryFile;

  std::string name_;
  ProgramWatch watch_;
  std::unique_ptr<TemporaryFile> input_;
};

}  // namespace culet
