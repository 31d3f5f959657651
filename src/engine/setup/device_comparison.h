// Compares a GPU with the CPU, by giving both the same steps.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "checkpoint/model_config.h"

namespace culet {

// Of the distributions that two rows of logits give. Infinite if a logit is not finite.
double KlDivergence(std::span<const float> from, std::span<const float> other);

// A prompt in chunks, then single tokens, and then those beside a second sequence. The tokens are
// given, so every back end is asked the same questions.
class Exercise {
 public:
  static constexpr int kUsualChunk = 256;
  static constexpr int kMostWanted = 16;  // Of a step.

  struct Answer {
    int stage = 0;  // In the order of Judge()'s verdicts.
    std::vector<float> logits;
  };
  using Answers = std::vector<Answer>;

  // `chunk` is the most rows of a step.
  Exercise(const ModelConfig& config, std::vector<TokenId> tokens, int chunk = kUsualChunk);

  int length() const { return static_cast<int>(tokens_.size()); }
  // `options`, with the sizes that its steps need.
  BackendOptions Sized(BackendOptions options) const;

  // Loads the back end. `on_step` is told the rows done and their total, and may throw.
  Answers Run(Backend& backend, const std::function<void(int, int)>& on_step = {}) const;

 private:
  PerKind<int> FirstSequencesPages() const;

  int chunk_;
  int window_;
  float softcap_;
  std::vector<TokenId> tokens_;
};

// Of one back end's answers from another's.
struct Divergence {
  int rows = 0;
  double mean_kl = 0;
  double largest_kl = 0;
  double top1_agreement = 0;
};

struct StageVerdict {
  std::string name;
  Divergence device;  // These two are from `exact` on the CPU.
  Divergence cpu;     // At the device's precision: what rounding alone does to this model.
  double gate = 0;    // On the device's mean KL.

  bool passed() const { return device.mean_kl <= gate; }
};

std::vector<StageVerdict> Judge(const Exercise::Answers& exact, const Exercise::Answers& cpu,
                                const Exercise::Answers& device);

}  // namespace culet
