#include "backend/host_answerer.h"

#include <algorithm>
#include <cmath>

#include "backend/logits.h"
#include "base/token_bits.h"

namespace culet {
namespace {

bool RanksHigher(const RankedToken& a, const RankedToken& b) {
  return IsBetter({a.id, a.logit}, {b.id, b.logit});
}

}  // namespace

const LogitAnswer& HostAnswerer::Answer(std::span<const float> logits,
                                        const LogitQuestion& question) {
  answer_.best.clear();
  answer_.top.clear();
  answer_.rest = answer_.log_total = answer_.scored = 0;
  answer_.finite = AllFinite(logits);
  if (!answer_.finite || logits.empty()) return answer_;
  if (question.scores) Score(logits, question);
  if (question.best <= 0) return answer_;
  GatherChoices(logits, question);
  ListBest(logits, question);
  if (question.temperature > 0 && !answer_.best.empty()) WeighRest(logits, question);
  return answer_;
}

void HostAnswerer::Score(std::span<const float> logits, const LogitQuestion& question) {
  Softcap(logits, question.softcap, capped_);
  FindBest(capped_, std::max(question.top, 1), answer_.top);
  const float highest = answer_.top.front().logit;
  answer_.log_total = highest + std::log(SumOfExp(capped_, highest));
  if (question.top <= 0) answer_.top.clear();
  if (question.scored >= 0 && question.scored < std::ssize(logits)) {
    answer_.scored = capped_[question.scored];
  }
}

void HostAnswerer::GatherChoices(std::span<const float> logits, const LogitQuestion& question) {
  if (question.allowed.empty()) {
    unlisted_.assign(TokenWords(logits.size()), ~uint32_t{0});
  } else {
    unlisted_.assign(question.allowed.begin(), question.allowed.end());
    unlisted_.resize(TokenWords(logits.size()));
  }
  const auto is_in_row = [&](TokenId id) { return id >= 0 && id < std::ssize(logits); };
  for (const TokenId id : question.banned) {
    if (is_in_row(id)) RemoveToken(unlisted_, id);
  }
  changed_.clear();
  changed_.reserve(question.changes.size());
  for (const auto& [id, bias, repetition, penalty] : question.changes) {
    if (!is_in_row(id) || !HasToken(unlisted_, id)) continue;
    RemoveToken(unlisted_, id);
    const float capped = Softcap(logits[id], question.softcap);
    const float biased = capped + bias;
    const float shrunk = biased > 0 ? biased / repetition : biased * repetition;
    changed_.push_back({id, shrunk - penalty, capped});
  }
}

// The cap keeps the order of logits, so only the survivors need it. But it can make distinct ones
// equal, and beside changes those go by id: one more than was asked for shows a tie at the cut.
void HostAnswerer::RankUnchanged(std::span<const float> logits, const LogitQuestion& question,
                                 int count) {
  const bool ties_go_by_id = !question.changes.empty();
  FindBest(logits, count + (ties_go_by_id ? 1 : 0), found_, unlisted_);
  for (Candidate& candidate : found_) candidate.logit = Softcap(candidate.logit, question.softcap);
  if (!ties_go_by_id) return;
  std::ranges::sort(found_, IsBetter);
  if (std::ssize(found_) > count && found_[count].logit == found_[count - 1].logit) {
    Softcap(logits, question.softcap, capped_);
    FindBest(capped_, count, found_, unlisted_);
  }
}

void HostAnswerer::ListBest(std::span<const float> logits, const LogitQuestion& question) {
  const int count = std::min(question.best, static_cast<int>(logits.size()));
  RankUnchanged(logits, question, count);
  const auto contenders = changed_.begin() + std::min<ptrdiff_t>(count, std::ssize(changed_));
  std::partial_sort(changed_.begin(), contenders, changed_.end(), RanksHigher);

  auto plain = found_.begin();
  auto changed = changed_.begin();
  while (std::ssize(answer_.best) < count && (plain != found_.end() || changed != contenders)) {
    if (changed == contenders ||
        (plain != found_.end() && IsBetter(*plain, {changed->id, changed->logit}))) {
      answer_.best.push_back({plain->id, plain->logit, plain->logit});
      RemoveToken(unlisted_, plain++->id);
    } else {
      answer_.best.push_back(*changed++);
    }
  }
  changed_.erase(changed_.begin(), changed);
}

void HostAnswerer::WeighRest(std::span<const float> logits, const LogitQuestion& question) {
  const float highest = answer_.best.front().logit;
  answer_.rest = TotalWeight(logits, question.softcap, highest, question.temperature, unlisted_);
  for (const RankedToken& token : changed_) {
    answer_.rest += std::exp((double{token.logit} - highest) / question.temperature);
  }
}

}  // namespace culet
