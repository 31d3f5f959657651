// Deltas and replies as the C API's structures, which point into them and into the view.
#pragma once

#include <culet/culet.h>

#include <span>
#include <string>
#include <vector>

#include "engine/request/request.h"

namespace culet::api {

class OutputView {
 public:
  // Each call ends the life of what the last one returned. Without `scored`, log-probabilities
  // are NaN.
  const culet_delta* Show(const Delta& delta, bool scored);
  const culet_reply* Show(const Reply& reply, bool scored);

 private:
  void Clear();
  void AddToken(TokenId id, float logprob, std::span<const TokenLogprob> top);

  std::vector<culet_tool_call> calls_;
  std::vector<culet_token> tokens_;
  std::vector<std::vector<culet_alternative>> alternatives_;
  std::string finish_reason_;
  culet_delta delta_{};
  culet_reply reply_{};
};

}  // namespace culet::api
