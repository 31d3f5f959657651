#pragma once

#include "backend/backend.h"

namespace culet {

// A wanted row of a step that is done. Its logits stay with the runner.
struct LogitRow {
  Runner& runner;
  int index = 0;              // In Step::wanted.
  bool had_question = false;  // In Step::questions.

  // If the row had a question, this is the same one. The result lasts as that of Runner::Ask().
  const LogitAnswer& FirstAnswer(const LogitQuestion& question) const {
    const LogitAnswer* foreseen = had_question ? runner.Foreseen(index) : nullptr;
    return foreseen != nullptr ? *foreseen : Ask(question);
  }
  const LogitAnswer& Ask(const LogitQuestion& question) const {
    return runner.Ask(index, question);
  }
};

}  // namespace culet
