#include "cli/bench/benchmark.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "cli/terminal/stopwatch.h"
#include "media/sizes.h"

namespace culet {
namespace {

constexpr Size kWideScreen = {1920, 1080};
constexpr int kStampTokens = 7;      // " 00:01 "
constexpr int kQuestionTokens = 16;  // With the chat format around it.

void CheckReply(const Reply& reply, int expected_tokens) {
  if (reply.finish_reason == FinishReason::kError) Fail("{}", reply.error);
  if (std::ssize(reply.tokens) != expected_tokens) {
    Fail("a sequence ended after {} of {} tokens; raise --memory, or lower --depth or --batch",
         reply.tokens.size(), expected_tokens);
  }
}

}  // namespace

Benchmark::Benchmark(Engine& engine, const ModelConfig& config, int depth, int batch)
    : engine_(engine), vocab_size_(config.vocab_size), sequences_(batch) {
  for (Sequence& sequence : sequences_) AppendRandomIds(depth, sequence.prefix);
}

Measurement Benchmark::Prefill(int tokens) {
  Rewind(sequences_[0]);
  return TimeFirstToken(Continue(sequences_[0], tokens, 1));
}

Measurement Benchmark::Pictures(const MediaConfig& config, MediaKind kind, int count) {
  const bool is_frame = kind == MediaKind::kVideoFrame;
  const Fit fit = FitToBudget(kWideScreen, is_frame ? config.frame_budget : config.image_budget);
  Rewind(sequences_[0]);
  Request request = Continue(sequences_[0], 0, 1);
  std::vector<TokenId>& ids = request.prompt;
  for (int i = 0; i < count; ++i) {
    Image noise = {fit.size.width, fit.size.height, std::vector<uint8_t>(3 * fit.size.pixels())};
    for (uint8_t& value : noise.pixels) value = static_cast<uint8_t>(random_());
    if (is_frame) AppendRandomIds(kStampTokens, ids);
    ids.push_back(config.begin_image);
    request.media.push_back(
        {static_cast<int>(ids.size()), MakeImageInput(kind, std::move(noise), fit.tokens)});
    ids.insert(ids.end(), fit.tokens, is_frame ? config.video_slot : config.image_slot);
    ids.push_back(config.end_image);
  }
  AppendRandomIds(kQuestionTokens, ids);
  Measurement measurement = TimeFirstToken(std::move(request));
  measurement.soft_tokens = count * fit.tokens;
  return measurement;
}

Measurement Benchmark::TimeFirstToken(Request request) {
  engine_.TakeProfile();
  const Stopwatch stopwatch;
  const Reply reply = engine_.Run(std::move(request));
  const double seconds = stopwatch.Seconds();
  CheckReply(reply, 1);
  return {reply.prompt_tokens - reply.cached_tokens, seconds, engine_.TakeProfile()};
}

Measurement Benchmark::Decode(int tokens) {
  for (const Sequence& sequence : sequences_) Rewind(sequence);
  std::vector<int> produced(sequences_.size());
  std::vector<Reply> replies;
  for (size_t i = 0; i < sequences_.size(); ++i) {
    Request request = Continue(sequences_[i], 1, tokens + 1);
    request.on_delta = [&produced, i](const Delta& /*delta*/) { ++produced[i]; };
    engine_.Submit(std::move(request), [&](Reply reply) { replies.push_back(std::move(reply)); });
  }
  while (replies.empty() && std::ranges::count(produced, 0) > 0) engine_.Step();
  const bool together = replies.empty();
  int left = 0;
  for (const int count : produced) left += tokens + 1 - count;

  engine_.TakeProfile();
  const Stopwatch stopwatch;
  while (engine_.Step()) {
  }
  const double seconds = stopwatch.Seconds();
  for (const Reply& reply : replies) CheckReply(reply, tokens + 1);
  if (!together) {
    Fail("the {} sequences did not run together; raise --memory or --chunk, or lower --batch",
         sequences_.size());
  }
  return {left, seconds, engine_.TakeProfile()};
}

void Benchmark::AppendRandomIds(int count, std::vector<TokenId>& ids) {
  for (int i = 0; i < count; ++i) ids.push_back(static_cast<TokenId>(random_() % vocab_size_));
}

void Benchmark::Rewind(const Sequence& sequence) {
  if (sequence.prefix.empty()) return;
  CheckReply(engine_.Run(Continue(sequence, 0, 0)), 0);
}

Request Benchmark::Continue(const Sequence& sequence, int prompt_tokens, int max_tokens) {
  Request request = {.prompt = sequence.prefix,
                     .sampling = {.temperature = 0.0F},
                     .max_tokens = max_tokens,
                     .ignore_eos = true,
                     .raw = true};
  AppendRandomIds(prompt_tokens, request.prompt);
  return request;
}

}  // namespace culet
