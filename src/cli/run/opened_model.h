#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "checkpoint/checkpoint.h"
#include "checkpoint/tensors/recipe.h"
#include "cli/options/arguments.h"
#include "text/tokenizer/tokenizer.h"

namespace culet {

// OpenCheckpoint(), and then --quantize if it was given, with a notice of what that loses.
Checkpoint OpenToRun(const std::filesystem::path& path, std::optional<Recipe> quantize);

// The same for the model of -m, with the projector of --mmproj.
Checkpoint OpenToRun(const Arguments& arguments);

// A checkpoint and its tokenizer, before any weight is read.
struct OpenedModel {
  std::shared_ptr<const Checkpoint> checkpoint;
  std::shared_ptr<const Tokenizer> tokenizer;  // Null if the checkpoint has no vocabulary.

  explicit OpenedModel(Checkpoint opened);

  const Tokenizer& RequireTokenizer() const;
};

}  // namespace culet
