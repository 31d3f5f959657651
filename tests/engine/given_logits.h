// A runner whose one row of logits is given to it.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "engine/generate/logit_row.h"

namespace culet {

class GivenLogits : public Runner {
 public:
  explicit GivenLogits(std::vector<float> given) : logits(std::move(given)) {}

  std::vector<float> logits;
  int questions = 0;

  LogitRow row() { return {*this}; }

  void Start(const Step& /*step*/) override {}
  bool Continue(Deadline /*deadline*/) override { return true; }
  const LogitAnswer& Ask(int row, const LogitQuestion& question) override {
    ++questions;
    return Runner::Ask(row, question);
  }

 private:
  std::span<float> OutputRow(int /*row*/, int /*output*/) override { return logits; }
};

}  // namespace culet
