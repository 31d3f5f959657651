#include "engine/schedule/turn_points.h"

#include <algorithm>

#include "text/special_tokens.h"
#include "text/tokenizer/tokenizer.h"

namespace culet {

TurnPoints::TurnPoints(const Tokenizer* tokenizer) {
  if (tokenizer == nullptr) return;
  opener_ = tokenizer->Find(special::kTurnOpen);
  if (!opener_) opener_ = tokenizer->Find(special::kStartOfTurn);
  if (!opener_) return;
  model_role_ = tokenizer->Encode("model\n");
  system_role_ = tokenizer->Encode("system\n");
}

WantedPoints TurnPoints::Of(std::span<const TokenId> prompt) const {
  WantedPoints points;
  int model_turn = 0;
  bool in_system_turn = false;
  for (int position = 1; position <= std::ssize(prompt); ++position) {
    if (prompt[position - 1] != opener_) continue;
    const auto has_role = [rest = prompt.subspan(position)](const std::vector<TokenId>& role) {
      return std::ranges::mismatch(role, rest).in1 == role.end();
    };
    if (in_system_turn) points[position] = PointKind::kFork;
    in_system_turn = points.empty() && has_role(system_role_);
    if (has_role(model_role_)) {
      model_turn = position + static_cast<int>(model_role_.size());
      points[model_turn] = PointKind::kEarlierTurn;
    }
  }
  if (model_turn > 0) points[model_turn] = PointKind::kTurnStart;
  points[static_cast<int>(prompt.size())] = PointKind::kTurnStart;
  return points;
}

}  // namespace culet
