// The choice of widths, on simulated machines: no clock is read.
#include "engine/draft/draft_planner.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>
#include <vector>

namespace culet {
namespace {

// Requests that decode together, on a machine whose step of one row takes a second.
class Simulation {
 public:
  std::function<double(int rows)> step_seconds = [](int rows) { return 1 + 0.08 * (rows - 1); };
  double draft_share = 0.02;
  double noise = 0;   // Of a step's time, in natural logarithms.
  double stalls = 0;  // The share of the steps that seem to take three times as long.
  double slowdown = 1;
  std::vector<double> chances = {0.7};  // By request.
  int spare_rows = 64;

  struct Result {
    double speedup = 0;
    std::vector<double> mean_widths;
    int widest_step = 0;
  };

  Result Run(int steps) {
    const auto streams = static_cast<int>(chances.size());
    acceptances_.resize(streams);
    offers_.resize(streams, {.most = 8});
    Result result = {.mean_widths = std::vector<double>(streams)};
    double seconds = 0;
    int tokens = 0;
    for (int step = 0; step < steps; ++step) {
      for (int i = 0; i < streams; ++i) offers_[i].chances.fill(acceptances_[i].rate());
      planner_.Plan(offers_, spare_rows);
      int drafts = 0;
      for (int i = 0; i < streams; ++i) {
        drafts += offers_[i].width;
        result.mean_widths[i] += static_cast<double>(offers_[i].width) / steps;
        tokens += 1 + Verify(i);
      }
      result.widest_step = std::max(result.widest_step, drafts);
      seconds += Spend(streams + drafts);
    }
    result.speedup = tokens / seconds / (streams / (slowdown * step_seconds(streams)));
    return result;
  }

 private:
  int Verify(int stream) {
    DraftOffer& offer = offers_[stream];
    offer.idle_steps = offer.width > 0 ? 0 : offer.idle_steps + 1;
    if (offer.width == 0) acceptances_[stream].Age();
    for (int accepted = 0; accepted < offer.width; ++accepted) {
      const bool right = Uniform() < chances[stream];
      acceptances_[stream].Record(right);
      if (!right) return accepted;
    }
    return offer.width;
  }

  // The planner sees noisy times; the result counts the true ones.
  double Spend(int rows) {
    const auto seen = [&](double time) {
      if (stalls > 0 && Uniform() < stalls) time *= 3;
      return time * std::exp(noise * (2 * Uniform() - 1));
    };
    double total = 0;
    for (int pass = 0; pass < kMaxDraftWidth; ++pass) {
      const auto chains = static_cast<int>(
          std::ranges::count_if(offers_, [&](const DraftOffer& o) { return o.width > pass; }));
      if (chains == 0) break;
      const double seconds = slowdown * draft_share * step_seconds(chains);
      planner_.costs().RecordDraftPass(chains, seen(seconds));
      total += seconds;
    }
    planner_.costs().RecordStep(rows, seen(slowdown * step_seconds(rows)));
    return total + slowdown * step_seconds(rows);
  }

  double Uniform() { return static_cast<double>(random_()) * 0x1p-32; }

  DraftPlanner planner_;
  std::vector<Acceptance> acceptances_;
  std::vector<DraftOffer> offers_;
  std::mt19937 random_{1};
};

// Four rows are nearly free, and each further one costs a quarter of a step.
double MemoryThenArithmetic(int rows) { return std::max(1 + 0.04 * (rows - 1), 0.25 * rows); }

TEST(DraftPlanner, ComesCloseToTheBestFixedWidth) {
  for (const double chance : {0.3, 0.7, 0.95}) {
    Simulation machine;
    machine.chances = {chance};
    machine.noise = 0.15;
    double best = 1;
    for (int width = 1; width <= 8; ++width) {
      const double tokens = (1 - std::pow(chance, width + 1)) / (1 - chance);
      best = std::max(best, tokens / (machine.step_seconds(width + 1) + width * 0.02));
    }
    EXPECT_GT(machine.Run(2000).speedup, 0.94 * best) << chance;
  }
}

TEST(DraftPlanner, ADrafterThatIsAlwaysWrongCostsUnderThreePercentOfAShortReply) {
  Simulation machine;
  machine.chances = {0};
  machine.noise = 0.1;
  EXPECT_GT(machine.Run(128).speedup, 0.97);
  const Simulation::Result later = machine.Run(1000);
  EXPECT_GT(later.speedup, 0.99);
  EXPECT_GT(later.mean_widths[0], 0) << "it never probed";
}

TEST(DraftPlanner, GivesUpAWrongDrafterQuicklyWhereRowsAreDear) {
  Simulation machine;
  machine.step_seconds = [](int rows) { return 1 + 0.23 * (rows - 1); };
  machine.chances = {0};
  machine.noise = 0.1;
  EXPECT_GT(machine.Run(64).speedup, 0.975);
}

TEST(DraftPlanner, StopsWhereRowsOrGuessesCostWhatTheySave) {
  Simulation dear_rows;
  dear_rows.step_seconds = [](int rows) { return static_cast<double>(rows); };
  Simulation dear_guesses;
  dear_guesses.draft_share = 1;
  for (Simulation* machine : {&dear_rows, &dear_guesses}) {
    machine->Run(50);
    EXPECT_GT(machine->Run(1000).speedup, 0.98);
  }
}

TEST(DraftPlanner, LearnsWithinAShortReplyThatRowsAreDear) {
  Simulation machine;
  machine.step_seconds = [](int rows) { return static_cast<double>(rows); };
  EXPECT_GT(machine.Run(128).speedup, 0.95);
}

TEST(DraftPlanner, StalledStepsDoNotPutItOffDrafting) {
  Simulation machine;
  machine.stalls = 0.05;
  machine.noise = 0.2;
  EXPECT_GT(machine.Run(1000).speedup, 1.7);
}

TEST(DraftPlanner, FollowsAcceptanceDownToZeroAndUpAgain) {
  Simulation machine;
  machine.Run(200);
  machine.chances = {0};
  machine.Run(60);
  EXPECT_LT(machine.Run(300).mean_widths[0], 0.1);
  machine.chances = {0.8};
  machine.Run(60);
  EXPECT_GT(machine.Run(200).speedup, 1.9);
}

TEST(DraftPlanner, ASlowerMachineIsNotTakenForDearerRows) {
  Simulation machine;
  machine.Run(200);
  machine.slowdown = 5;
  EXPECT_GT(machine.Run(300).speedup, 1.7);
}

TEST(DraftPlanner, NoticesWhenRowsBecomeCheap) {
  Simulation machine;
  machine.step_seconds = [](int rows) { return static_cast<double>(rows); };
  machine.Run(300);
  machine.step_seconds = MemoryThenArithmetic;
  machine.Run(500);
  EXPECT_GT(machine.Run(300).speedup, 1.7);
}

TEST(DraftPlanner, BacksOffAsTheBatchFills) {
  Simulation machine;
  machine.step_seconds = MemoryThenArithmetic;
  std::vector<double> widths;
  for (const int streams : {1, 2, 16}) {
    machine.chances.assign(streams, 0.7);
    machine.Run(100);
    const Simulation::Result result = machine.Run(500);
    EXPECT_GT(result.speedup, 0.98) << streams;
    widths.push_back(result.mean_widths[0]);
  }
  EXPECT_GT(widths[0], 2.5);
  EXPECT_LT(widths[1], 2);
  EXPECT_LT(widths[2], 0.3);
}

TEST(DraftPlanner, GivesFewRowsToTheRequestThatUsesThemBest) {
  Simulation machine;
  machine.chances = {0.05, 0.9};
  machine.spare_rows = 3;
  const Simulation::Result result = machine.Run(500);
  EXPECT_EQ(result.widest_step, 3);
  EXPECT_LT(result.mean_widths[0], 0.2);
  EXPECT_GT(result.mean_widths[1], 2.7);
}

}  // namespace
}  // namespace culet
