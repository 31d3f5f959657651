// The kernels' answers about rows of logits, against float64.
#include <cmath>

#include "backend/operations/harness.h"
#include "base/token_bits.h"

namespace culet {
namespace {

// The cap in float32 is good to a few units of the last place of 30.
constexpr double kLogitTolerance = 1e-5;

double Cap(double logit, double cap) { return cap > 0 ? cap * std::tanh(logit / cap) : logit; }

struct Option {
  TokenId id;
  double logit;
};

// Every token that may be chosen, the best first.
std::vector<Option> Options(const float* row, int width, const LogitQuestion& question) {
  std::vector<double> logits(width);
  for (TokenId id = 0; id < width; ++id) {
    const bool allowed = question.allowed.empty() || HasToken(question.allowed, id);
    logits[id] = allowed ? Cap(row[id], question.softcap) : -HUGE_VAL;
  }
  for (const TokenId id : question.banned) {
    if (id >= 0 && id < width) logits[id] = -HUGE_VAL;
  }
  for (const LogitChange& change : question.changes) {
    if (change.id < 0 || change.id >= width) continue;
    const double x = logits[change.id] + change.bias;
    logits[change.id] = (x > 0 ? x / change.repetition : x * change.repetition) - change.penalty;
  }
  std::vector<Option> options;
  for (TokenId id = 0; id < width; ++id) {
    if (logits[id] > -HUGE_VAL) options.push_back({id, logits[id]});
  }
  std::ranges::sort(options, {}, [](const Option& one) { return std::pair(-one.logit, one.id); });
  return options;
}

void ExpectAnswer(const LogitAnswer& answer, const float* row, int width,
                  const LogitQuestion& question) {
  ASSERT_TRUE(answer.finite);
  const std::vector<Option> options = Options(row, width, question);
  ASSERT_EQ(answer.best.size(), std::min<size_t>(question.best, options.size()));
  double rest = 0;
  for (size_t i = 0; i < options.size(); ++i) {
    if (i >= answer.best.size()) {
      rest += std::exp((options[i].logit - options[0].logit) / question.temperature);
      continue;
    }
    ASSERT_EQ(answer.best[i].id, options[i].id) << "rank " << i;
    ASSERT_NEAR(answer.best[i].logit, options[i].logit, kLogitTolerance);
    ASSERT_NEAR(answer.best[i].model_logit, Cap(row[options[i].id], question.softcap),
                kLogitTolerance);
  }
  if (question.temperature > 0) {
    EXPECT_NEAR(answer.rest, rest, 2 * kLogitTolerance / question.temperature * rest);
  }
  if (!question.scores) return;
  const std::vector<Option> all = Options(row, width, {question.softcap});
  double total = 0;
  for (const Option& option : all) total += std::exp(option.logit);
  EXPECT_NEAR(answer.log_total, std::log(total), kLogitTolerance);
  ASSERT_EQ(std::ssize(answer.top), std::min(question.top, width));
  for (size_t i = 0; i < answer.top.size(); ++i) {
    EXPECT_EQ(answer.top[i].id, all[i].id);
    EXPECT_NEAR(answer.top[i].logit, all[i].logit, kLogitTolerance);
  }
  if (question.scored >= 0) {
    EXPECT_NEAR(answer.scored, Cap(row[question.scored], question.softcap), kLogitTolerance);
  }
}

auto BitsOf(const LogitAnswer& answer) {
  std::vector<double> numbers = {answer.rest, answer.log_total, answer.scored};
  for (const RankedToken& token : answer.best) {
    numbers.insert(numbers.end(), {1.0 * token.id, token.logit, token.model_logit});
  }
  return numbers;
}

// Runs a step whose logits are these rows.
class Asker {
 public:
  Asker(const Inputs& logits, const std::vector<LogitQuestion>& questions) {
    ProgramBuilder ops(kEpsilon);
    const Value out = ops.Clamp(ops.Input(RowSet::kAll, logits.width), {-HUGE_VALF, 1e30F});
    backend = MakeTestedBackend("cuda", std::move(ops).Finish(out),
                                {.max_rows = logits.rows, .max_wanted = logits.rows});
    backend->Load({});
    Step step = {.inputs = {logits.values}, .questions = {questions.begin(), questions.end()}};
    step.rows.resize(logits.rows);
    for (int row = 0; row < logits.rows; ++row) step.wanted.push_back(row);
    backend->Run(step);
  }

  std::unique_ptr<Backend> backend;
};

// On a grid, so that there are ties, and no two are so close that rounding could swap them.
Inputs GridOfLogits(int rows, int width, unsigned seed) {
  Inputs logits(rows, width, seed, 6);
  for (float& logit : logits.values) logit = std::round(logit * 64) / 64;
  return logits;
}

TEST(Logits, EveryKindOfQuestionIsAnsweredWithTheStepAndAfterItAlike) {
  for (const int width : {5, 96, 2049, 262144}) {
    std::mt19937 random(width);
    std::vector<uint32_t> some(TokenWords(width));
    std::vector<uint32_t> few(some.size());
    const std::vector<uint32_t> none(some.size());
    for (uint32_t& word : some) word = random();
    few.back() = 0x11;
    std::vector<TokenId> banned = {-1, width};
    std::vector<LogitChange> changes = {{width, 50}, {-3, 50}};
    for (int id = 0; id < width; id += width < 3000 ? 3 : 300) {
      banned.push_back(id + 1);
      changes.push_back({id, static_cast<float>(random() % 29) - 7, 1.3F, 0.37F});
    }
    const std::vector<LogitQuestion> questions = {
        {.best = 1},
        {.softcap = 30, .banned = banned, .best = 64},
        {.softcap = 30, .allowed = some, .banned = banned, .best = 256, .temperature = 0.8F},
        {.softcap = 30, .allowed = some, .changes = changes, .best = 40, .temperature = 3},
        {.softcap = 30, .allowed = few, .best = 64, .temperature = 1, .scores = true},
        {.allowed = none, .best = 3},
        {.softcap = 30, .scores = true, .top = 20, .scored = width - 1}};
    const Inputs logits = GridOfLogits(static_cast<int>(questions.size()), width, 1);
    const Asker asker(logits, questions);
    for (int row = 0; row < logits.rows; ++row) {
      SCOPED_TRACE(testing::Message() << "width " << width << ", question " << row);
      ASSERT_NE(asker.backend->Foreseen(row), nullptr);
      const LogitAnswer foreseen = *asker.backend->Foreseen(row);
      ExpectAnswer(foreseen, logits[row], width, questions[row]);
      EXPECT_EQ(BitsOf(asker.backend->Ask(row, questions[row])), BitsOf(foreseen));
    }
  }
}

// The worst cases for choosing by slices: all that count lie together, or all are equal.
TEST(Logits, TheBestAreFoundInRowsThatRiseFallOrAreFlat) {
  constexpr int kWidth = 300000;
  Inputs logits(3, kWidth, 1);
  for (int id = 0; id < kWidth; ++id) {
    logits[0][id] = static_cast<float>(id) / 16384;
    logits[1][id] = -logits[0][id];
    logits[2][id] = id % 2 == 0 ? 0.0F : -0.0F;
  }
  const LogitQuestion question = {.best = 256, .temperature = 1};
  const Asker asker(logits, {question, question, question});
  for (int row = 0; row < 3; ++row) {
    ExpectAnswer(*asker.backend->Foreseen(row), logits[row], kWidth, question);
  }
}

TEST(Logits, OneThatIsNotFiniteShowsEvenIfItIsBanned) {
  Inputs logits(3, 5000, 1);
  logits[0][4999] = NAN;
  logits[2][2048] = -INFINITY;
  const std::vector<TokenId> banned = {4999, 2048};
  const Asker asker(logits, std::vector(3, LogitQuestion{.banned = banned, .best = 1}));
  for (int row = 0; row < 3; ++row) EXPECT_EQ(asker.backend->Foreseen(row)->finite, row == 1);
}

TEST(Logits, QuestionsTooLargeForTheStepOrTheKernelsAreAnsweredAllTheSame) {
  constexpr int kWidth = 40000;
  std::vector<LogitChange> changes(kWidth);
  for (int id = 0; id < kWidth; ++id) changes[id] = {id, static_cast<float>(id % 5)};
  const LogitQuestion long_list = {.changes = std::span(changes).first(15000), .best = 8};
  const std::vector<LogitQuestion> questions = {
      long_list, long_list, {.changes = changes, .best = 8}, {.best = 257, .temperature = 2}};
  const Inputs logits = GridOfLogits(4, kWidth, 2);
  const Asker asker(logits, questions);
  for (int row = 0; row < 4; ++row) {
    EXPECT_EQ(asker.backend->Foreseen(row) != nullptr, row == 0) << row;
    ExpectAnswer(asker.backend->Ask(row, questions[row]), logits[row], kWidth, questions[row]);
  }
}

}  // namespace
}  // namespace culet
