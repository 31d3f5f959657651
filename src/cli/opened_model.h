#pragma once

#include <memory>

#include "checkpoint/checkpoint.h"
#include "text/chat.h"
#include "text/tokenizer.h"

namespace culet {

// A checkpoint and its tokenizer, before any weight is read.
struct OpenedModel {
  std::shared_ptr<const Checkpoint> checkpoint;
  std::shared_ptr<const Tokenizer> tokenizer;  // Null if the checkpoint has no vocabulary.

  explicit OpenedModel(Checkpoint opened);

  const Tokenizer& RequireTokenizer() const;
  // Warns if the checkpoint's own template writes another format.
  ChatFormat ChooseChatFormat() const;
};

}  // namespace culet
