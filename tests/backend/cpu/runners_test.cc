// What a back end offers beside one step after another: companions, twins, calls and pages.
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "backend/operations/harness.h"
#include "base/error.h"

namespace culet {
namespace {

class Runners : public testing::Test {
 protected:
  static constexpr int kWidth = 32;
  static constexpr int kLong = 4 * kPagePositions;

  Runners() {
    ProgramBuilder ops(kEpsilon);
    const Value x = ops.Linear(tokens_.Read(ops), weight_.View());
    const Value attended = ops.Attention(x, ops.StoreKv(x, x, KvKind::kGlobal, kWidth), 0.1F);
    backend_ = MakeCpuBackend(std::move(ops).Finish(attended),
                              {.threads = 2, .max_rows = kLong, .max_positions = kLong});
    backend_->Load({16, 16});
  }

  // Wants the last row.
  static Step StepOver(Interval positions, PageTable pages) {
    Step step{.page_tables = {{pages, pages}}, .wanted = {positions.end - positions.begin - 1}};
    for (int p = positions.begin; p < positions.end; ++p) {
      step.rows.push_back({p, p, 0, {{0, p + 1}, {0, p + 1}}});
    }
    return step;
  }

  static Row OutputOf(Runner& runner) { return {runner.Output(0).begin(), runner.Output(0).end()}; }

  Row Last(Interval positions, const std::vector<PageId>& pages) {
    backend_->Run(StepOver(positions, pages));
    return OutputOf(*backend_);
  }

  const Inputs tokens_{kLong, kWidth, 1};
  const Inputs weight_{kWidth, kWidth, 2, 0.2F};
  std::unique_ptr<Backend> backend_;
};

TEST_F(Runners, ATwinsStepSurvivesOtherStepsAndLeavesItsPagesToThem) {
  const Row whole = Last({0, kLong}, {0, 1, 2, 3});
  const Row brief = Last({0, 9}, {4});
  const auto twin = backend_->MakeTwin();
  EXPECT_EQ(twin->WeightBytes(), 0U);
  twin->Load();
  const std::vector<PageId> pages = {8, 7, 6, 5};
  const Step step = StepOver({0, kLong - 1}, pages);
  EXPECT_THROW(twin->Start(step), Error) << "it has no scratch yet";
  twin->Reserve({kLong, 1});
  twin->Start(step);
  int stops = 0;
  for (; !twin->Continue(Deadline::min()); ++stops) ASSERT_EQ(Last({0, 9}, {4}), brief);
  EXPECT_GE(stops, 8);
  EXPECT_EQ(Last({kLong - 1, kLong}, pages), whole);
}

TEST_F(Runners, APageIsTheSameCopiedOrReadAndWritten) {
  const Row whole = Last({0, 40}, {0});
  for (const PageId page : {1, 2}) backend_->ProvidePage(KvKind::kGlobal, page);
  backend_->CopyPage(KvKind::kGlobal, 0, 1);
  std::vector<std::byte> bytes(backend_->Measure().page_bytes.global);
  backend_->ReadPage(KvKind::kGlobal, 0, bytes);
  backend_->WritePage(KvKind::kGlobal, 2, bytes);
  EXPECT_EQ(Last({39, 40}, {1}), whole);
  EXPECT_EQ(Last({39, 40}, {2}), whole);
  EXPECT_NE(Last({39, 40}, {3}), whole);
  EXPECT_THROW(backend_->WritePage(KvKind::kGlobal, 2, std::span(bytes).subspan(1)), Error);
}

TEST_F(Runners, ACompanionReadsItsInputsAndMakesEachCallOnce) {
  ProgramBuilder ops(kEpsilon, "doubler");
  const Value x = ops.Input(RowSet::kAll, kWidth);
  const Value doubled = ops.Add(x, x);
  Program program = std::move(ops).Finish({doubled, x});
  int calls = 0;
  program.operations.emplace_back(op::Call{.body = [&](const Step&, auto, auto) { ++calls; }});
  const auto companion = backend_->MakeCompanion(std::move(program), "");
  companion->Load();
  companion->Reserve({kLong, 1});

  Step step{.rows = std::vector<StepRow>(kLong), .wanted = {200}, .inputs = {weight_.values}};
  EXPECT_THROW(companion->Start(step), Error) << "the input is too short";
  step.inputs = {tokens_.values};
  RunInterrupted(*companion, step);
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(companion->Output(0, 0)[5], 2 * tokens_[200][5]);
  EXPECT_EQ(companion->Output(0, 1)[5], tokens_[200][5]);
}

}  // namespace
}  // namespace culet
