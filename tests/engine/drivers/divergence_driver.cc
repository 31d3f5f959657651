// divergence_driver MODEL KV_BITS ID...: prints the mean KL divergence of `fast` from `exact`, over
// the whole vocabulary at every position.

#include <cmath>
#include <deque>
#include <exception>
#include <stdexcept>
#include <string>

#include "base/format.h"
#include "engine/engine.h"
#include "engine/request/logprobs.h"

namespace culet {
namespace {

double Divergence(std::span<const float> from, std::span<const float> other) {
  const double from_total = LogSumExp(from);
  const double other_total = LogSumExp(other);
  double sum = 0;
  for (size_t id = 0; id < from.size(); ++id) {
    const double logprob = from[id] - from_total;
    sum += std::exp(logprob) * (logprob - (other[id] - other_total));
  }
  return sum;
}

// The engines step in turn, so that only one step's logits are ever kept.
double MeanDivergence(const char* path, const std::vector<TokenId>& ids,
                      const EngineOptions& options) {
  const auto checkpoint = std::make_shared<const Checkpoint>(OpenCheckpoint(path));
  Engine exact(checkpoint, nullptr, {.precision = Precision::kExact});
  Engine fast(checkpoint, nullptr, options);
  std::deque<std::vector<float>> pending;
  double total = 0;
  const auto keep = [&](int, auto logits) { pending.emplace_back(logits.begin(), logits.end()); };
  const auto compare = [&](int, auto logits) {
    total += Divergence(pending.at(0), logits);
    pending.pop_front();
  };
  const auto check = [&](const Reply& reply) {
    if (reply.finish_reason == FinishReason::kError) total = NAN;
  };
  exact.Submit({.prompt = ids, .max_tokens = 0, .on_prompt_logits = keep}, check);
  fast.Submit({.prompt = ids, .max_tokens = 0, .on_prompt_logits = compare}, check);
  do {
    exact.Step();
  } while (fast.Step());
  return total / static_cast<double>(ids.size());
}

}  // namespace
}  // namespace culet

int main(int argc, char** argv) try {
  if (argc < 4) throw std::invalid_argument("usage: divergence_driver MODEL KV_BITS ID...");
  std::vector<culet::TokenId> ids;
  for (int i = 3; i < argc; ++i) ids.push_back(std::stoi(argv[i]));
  fmt::print("{}\n", culet::MeanDivergence(argv[1], ids, {.kv_bits = std::stoi(argv[2])}));
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
