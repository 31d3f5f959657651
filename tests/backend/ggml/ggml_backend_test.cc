// Gives the ggml and CPU back ends the same steps, and compares their logits.
#include "backend/ggml/ggml_backend.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>
#include <utility>

#include "backend/cpu/cpu_backend.h"
#include "base/error.h"
#include "engine/tiny_models.h"
#include "model/text_tower.h"

namespace culet {
namespace {

// On any logit, as a fraction of its row's root mean square. Both sides compute in float32, in
// different orders, which comes to 3e-5 at worst. One float16 rounding is 5e-4.
constexpr double kTolerance = 1e-4;

const BackendOptions kOptions = {
    .precision = Precision::kExact, .max_rows = 128, .max_wanted = 128, .max_positions = 320};
// Two sequences of that length have ten pages, so sliding ones must be used again.
constexpr PerKind<int> kCapacity = {.sliding = 7, .global = 10};

// A sequence's share of a step. The last of each `wanted_every` rows is wanted; none for 0.
struct Chunk {
  int sequence = 0;
  int rows = 0;
  int wanted_every = 0;
};

class BackendPair {
 public:
  explicit BackendPair(const ModelConfig& config)
      : checkpoint_(SyntheticCheckpoint(config, Format::kQ4_0, Format::kBf16, 1)),
        cpu_(MakeCpuBackend(BuildTextTower(checkpoint_), kOptions)),
        ggml_(MakeGgmlBackend(BuildTextTower(checkpoint_), kOptions)) {
    cpu_->Load(kCapacity);
    ggml_->Load(kCapacity);
    for (const KvKind kind : kKvKinds) {
      free_[kind].resize(kCapacity[kind]);
      std::iota(free_[kind].begin(), free_[kind].end(), 0);
      std::shuffle(free_[kind].begin(), free_[kind].end(), random_);
    }
  }

  void ExpectAgreement(const std::vector<Chunk>& chunks) {
    Step step;
    for (const Chunk& chunk : chunks) Append(chunk, step);
    cpu_->Run(step);
    ggml_->Run(step);
    for (int i = 0; i < std::ssize(step.wanted); ++i) {
      const StepRow& row = step.rows[step.wanted[i]];
      const std::span<const float> expected = cpu_->Output(i);
      const double energy =
          std::inner_product(expected.begin(), expected.end(), expected.begin(), 0.0);
      ASSERT_GT(energy, 0);
      const double bound = kTolerance * std::sqrt(energy / kVocabulary);
      ASSERT_THAT(ggml_->Output(i), testing::Pointwise(testing::FloatNear(bound), expected))
          << "at position " << row.position << " of the step's sequence " << row.sequence;
    }
    for (const Chunk& chunk : chunks) ReleaseBehindWindow(sequences_[chunk.sequence]);
  }

 private:
  struct Sequence {
    int length = 0;
    PerKind<std::vector<PageId>> pages;
  };

  void Append(const Chunk& chunk, Step& step) {
    Sequence& sequence = sequences_[chunk.sequence];
    for (int row = 1; row <= chunk.rows; ++row) {
      const int position = sequence.length++;
      if (position % kPagePositions == 0) AddPages(sequence);
      if (chunk.wanted_every != 0 && row % chunk.wanted_every == 0) {
        step.wanted.push_back(static_cast<int>(step.rows.size()));
      }
      step.rows.push_back(
          {.token = static_cast<TokenId>(random_() % kVocabulary),
           .position = position,
           .sequence = static_cast<int>(step.page_tables.size()),
           .visible = {{std::max(position + 1 - kWindow, 0), position + 1}, {0, position + 1}}});
    }
    step.page_tables.push_back({sequence.pages.sliding, sequence.pages.global});
  }

  void AddPages(Sequence& sequence) {
    for (const KvKind kind : kKvKinds) {
      sequence.pages[kind].push_back(free_[kind].at(0));
      free_[kind].pop_front();
    }
  }

  void ReleaseBehindWindow(Sequence& sequence) {
    for (int index = 0; index < (sequence.length + 1 - kWindow) / kPagePositions; ++index) {
      const PageId page = std::exchange(sequence.pages.sliding[index], kNoPage);
      if (page == kNoPage) continue;
      cpu_->DiscardPage(KvKind::kSliding, page);
      ggml_->DiscardPage(KvKind::kSliding, page);
      free_.sliding.push_back(page);
    }
  }

  const Checkpoint checkpoint_;
  const std::unique_ptr<Backend> cpu_;
  const std::unique_ptr<Backend> ggml_;
  std::mt19937 random_{7};
  PerKind<std::deque<PageId>> free_;
  std::array<Sequence, 2> sequences_;
};

void ExpectAgreement(const ModelConfig& config) {
  const std::vector<std::vector<Chunk>> steps = {
      {{0, 1, 1}},               // A row that sees only itself.
      {{0, 70, 0}, {1, 30, 0}},  // Nothing wanted.
      {{0, 50, 1}, {1, 41, 1}},  // Everything wanted, into and past the window.
      {{1, 1, 1}, {0, 33, 0}},   // One streams while the other reads its prompt.
      {{0, 9, 0}, {1, 100, 7}},  // A chunk longer than the window.
      {{0, 1, 1}, {1, 1, 1}},
      {{0, 90, 90}, {1, 30, 30}},  // From here on, in pages that were released.
      {{1, 60, 3}, {0, 40, 0}},
      {{1, 1, 1}, {0, 1, 1}},
  };
  BackendPair pair(config);
  for (const std::vector<Chunk>& chunks : steps) {
    ASSERT_NO_FATAL_FAILURE(pair.ExpectAgreement(chunks));
  }
}

TEST(GgmlBackend, AgreesWithPerLayerEmbeddingsAndSharedKv) {
  ExpectAgreement(TinyConfig(Shape::kPerLayerEmbeddings));
}

TEST(GgmlBackend, AgreesWhereKeysAreValues) { ExpectAgreement(TinyConfig(Shape::kKEqualsV)); }

TEST(GgmlBackend, AgreesWithAnyNumberOfActiveExperts) {
  ModelConfig config = TinyConfig(Shape::kExperts);
  config.experts = 8;
  for (const int active : {1, 3, 8}) {
    config.active_experts = active;
    ExpectAgreement(config);
  }
}

TEST(GgmlBackend, AgreesOnGemma3) {
  ModelConfig config = TinyConfig(Shape::kKEqualsV);
  config.family = Family::kGemma3;
  config.score_scale = 0.25F;
  for (LayerConfig& layer : config.layers) {
    layer.k_equals_v = false;
    if (!layer.sliding) layer.rope = {1e6, layer.head_dim / 2, 8};
  }
  ExpectAgreement(config);
}

TEST(GgmlBackend, MeasuresBeforeLoading) {
  const auto model = TinyModel(Shape::kKEqualsV);
  const Requirements needs = MakeGgmlBackend(BuildTextTower(*model), kOptions)->Measure();
  constexpr size_t kLayerPageBytes = sizeof(float) * 2 * 32 * kPagePositions;
  EXPECT_EQ(needs.page_bytes.sliding, 4 * kLayerPageBytes);
  EXPECT_EQ(needs.page_bytes.global, 2 * kLayerPageBytes);
  const size_t score_bytes =
      sizeof(float) * model->config.heads * kOptions.max_rows * kOptions.max_positions;
  EXPECT_GT(needs.scratch_bytes, score_bytes);

  const Requirements least = MakeGgmlBackend(BuildTextTower(*model), {})->Measure();
  EXPECT_LT(least.scratch_bytes, least.weight_bytes / 10) << "weights count as scratch";
}

TEST(GgmlBackend, RefusesAMissingPageRatherThanAborting) {
  const auto model = TinyModel();
  const auto backend = MakeGgmlBackend(BuildTextTower(*model), kOptions);
  backend->Load(kCapacity);
  for (const PageId page : {kNoPage, kCapacity.global}) {
    const PageTable table(&page, 1);
    const Step step = {.rows = {{.visible = {{0, 1}, {0, 1}}}}, .page_tables = {{table, table}}};
    EXPECT_THROW(backend->Run(step), Error);
  }
}

}  // namespace
}  // namespace culet
