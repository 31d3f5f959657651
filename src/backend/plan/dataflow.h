// Which values an operation reads and writes.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "backend/program.h"

namespace culet {

template <typename... Ops>
bool IsAnyOf(const Operation& operation) {
  return (std::holds_alternative<Ops>(operation) || ...);
}

std::vector<Value> Operands(const Operation& operation);
// Nothing for op::StoreKv, and for op::Call, which may have several.
std::optional<Value> Result(const Operation& operation);

// Operations by their index in the program, for each Value::id.
struct Dataflow {
  explicit Dataflow(const Program& program);

  std::vector<int> maker;
  // In order. An output is also read by the operation after the last.
  std::vector<std::vector<int>> readers;
};

}  // namespace culet
