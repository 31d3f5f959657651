// Finds each tensor of the table in a container's files.
#pragma once

#include <string>

#include "checkpoint/checkpoint.h"
#include "checkpoint/files/tensor_files.h"
#include "checkpoint/tensors/tensor_table.h"

namespace culet {

// How a container names and encodes the tensors of a text tower.
class TensorSource {
 public:
  explicit TensorSource(const TensorFiles& files) : files_(files) {}
  virtual ~TensorSource() = default;

  const TensorFiles& files() const { return files_; }

  virtual std::string NameOf(const TensorSpec& spec) const = 0;
  // What the names of the layers' tensors start with: "blk."
  virtual std::string LayerPrefix() const = 0;
  // Of all experts' gate and up rows together, after the layer's number.
  virtual std::string FusedExpertsName() const = 0;
  // Of q, k and v together, likewise.
  virtual std::string FusedAttentionName() const = 0;

  virtual Tensor Decode(const StoredTensor& stored, const Shape& shape) const {
    return stored.View(shape);
  }

 private:
  const TensorFiles& files_;
};

// Fills `tensors` and `storage`, and sets the embedding scale, by `checkpoint.config`.
void BindTensors(const TensorSource& source, Checkpoint& checkpoint);

}  // namespace culet
