// Replaces operator new for this whole test program, to count its calls.
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <new>

#include "backend/cpu/cpu_backend.h"
#include "engine/tiny_models.h"
#include "model/text_tower.h"

#ifndef CULET_SANITIZED  // The sanitizers replace it themselves.
namespace {
std::atomic<int64_t> allocations_made = 0;
}

void* operator new(size_t bytes) {
  ++allocations_made;
  if (void* memory = std::malloc(bytes + 1)) return memory;  // malloc(0) may give null.
  throw std::bad_alloc();
}
__attribute__((noinline)) void operator delete(void* memory) noexcept { std::free(memory); }
__attribute__((noinline)) void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace culet {
namespace {

// Of one sequence, with the last row's logits wanted.
Step StepOfPositions(int first, int count, PageTable pages) {
  Step step{.page_tables = {{pages, pages}}, .wanted = {count - 1}};
  for (int position = first; position < first + count; ++position) {
    const Interval window{std::max(position - kWindow + 1, 0), position + 1};
    step.rows.push_back({.token = position % kVocabulary,
                         .position = position,
                         .visible = {window, {0, position + 1}}});
  }
  return step;
}

TEST(Allocation, AWarmStepOfTheCpuBackEndMakesNone) {
  constexpr int kChunk = 48;
  constexpr std::array<PageId, 4> kPages = {0, 1, 2, 3};
  for (const Shape shape : {Shape::kPerLayerEmbeddings, Shape::kKEqualsV, Shape::kExperts}) {
    const auto model = TinyModel(shape);
    const auto backend = MakeCpuBackend(
        BuildTextTower(*model),
        {.threads = 2, .max_rows = kChunk, .max_positions = kPages.size() * kPagePositions});
    backend->Load({kPages.size(), kPages.size()});
    const std::array<LogitChange, 1> changes = {{{.id = 3, .bias = 1}}};
    const LogitQuestion question = {
        .softcap = 30, .changes = changes, .best = 8, .temperature = 1, .scores = true, .top = 2};
    const auto allocations = [&](int first, int count) {
      const Step step = StepOfPositions(first, count, kPages);
      const int64_t before = allocations_made;
      backend->Run(step);
      backend->Ask(0, question);
      return allocations_made - before;
    };
    EXPECT_GT(allocations(0, kChunk) + allocations(kChunk, 1), 0) << "nothing is being counted";
    for (int first = kChunk + 1; first < 200; first += kChunk + 1) {
      EXPECT_EQ(allocations(first, kChunk), 0) << "prefill from " << first;
      EXPECT_EQ(allocations(first + kChunk, 1), 0) << "decode at " << first + kChunk;
    }
  }
}

}  // namespace
}  // namespace culet
#endif
