// The measurements behind `culet bench`.
#pragma once

#include <random>
#include <vector>

#include "checkpoint/media_config.h"
#include "engine/engine.h"

namespace culet {

struct Measurement {
  int tokens = 0;
  double seconds = 0;
  std::vector<ProfileEntry> profile;  // Empty unless the engine profiles.
  int soft_tokens = 0;                // Of `tokens`.

  double TokensPerSecond() const { return tokens / seconds; }
};

// Runs `batch` sequences of random ids, each of which starts with `depth` tokens in the cache.
// Putting them there is never timed, and nothing else is reused from one run to the next. With a
// depth, the engine must keep the latest turn.
class Benchmark {
 public:
  Benchmark(Engine& engine, const ModelConfig& config, int depth, int batch);

  // One sequence, from its submission to its first token.
  Measurement Prefill(int tokens);
  // Likewise, for one turn with `count` pictures or frames of noise, already decoded and resized.
  Measurement Pictures(const MediaConfig& config, MediaKind kind, int count);
  // All sequences together, `tokens` each, from when the last of them has its first token.
  Measurement Decode(int tokens);

 private:
  struct Sequence {
    std::vector<TokenId> prefix;
  };

  Measurement TimeFirstToken(Request request);
  void AppendRandomIds(int count, std::vector<TokenId>& ids);
  // Makes the cache hold the sequence's prefix and nothing after it.
  void Rewind(const Sequence& sequence);
  Request Continue(const Sequence& sequence, int prompt_tokens, int max_tokens);

  Engine& engine_;
  int vocab_size_;
  std::mt19937 random_;
  std::vector<Sequence> sequences_;
};

}  // namespace culet
