#include "checkpoint/adapter/random_adapter.h"

#include <utility>

#include "checkpoint/tensors/tensor_table.h"
#include "tensor/random_tensor.h"

namespace culet {

Adapter RandomAdapter(const ModelConfig& config, int rank, std::string name) {
  Adapter adapter = {.name = std::move(name)};
  const auto factor = [&](int64_t rows, int64_t cols) {
    const OwnedTensor random =
        RandomTensor(Format::kF32, rows, cols, 0.02F, adapter.storage.size());
    adapter.storage.push_back(random.storage);
    return Factor::Of(random.view);
  };
  for (const TensorSpec& spec : ExpectedTensors(config)) {
    if (spec.role != TensorRole::kMatrix) continue;
    adapter.text.updates[spec.name] = {factor(rank, spec.cols), factor(spec.rows, rank)};
  }
  return adapter;
}

}  // namespace culet
