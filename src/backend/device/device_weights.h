// One program's weights on a device.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "backend/backend.h"
#include "backend/device/plugin.h"
#include "backend/device/weight_formats.h"
#include "base/thread_pool.h"

namespace culet::device {

class DeviceWeights {
 public:
  // Only describes them. With `exact` they are all float32, since devices round the activations
  // that meet any other format. The program must outlive this, and stay where it is.
  DeviceWeights(Device& device, const Program& program, bool exact);

  const WeightIndex& index() const { return index_; }
  const Arrays& arrays() const { return *arrays_; }

  // Leaves no mapped source resident. Stops as Companion::ContinueLoading() does.
  bool Load(ThreadPool& pool, Deadline deadline);

 private:
  struct Source {
    std::vector<Tensor> stack;  // All of one shape.
    Encoding encoding;
  };

  void AddOperation(const Operation& operation);
  void AddVector(const void* member, const std::vector<float>& values);
  void AddMatrix(const void* member, const Tensor& matrix);
  void AddExperts(const op::RoutedExperts& routed, Tensor op::Expert::* matrix);
  Encoding Choose(const std::vector<Tensor>& stack) const;
  void Upload(int array, ThreadPool& pool, std::vector<std::byte>& buffer,
              std::vector<ScaleLosses>& losses);

  Device& device_;
  bool exact_;
  std::deque<std::vector<float>> derived_;  // Vectors that the program does not hold itself.
  std::vector<Source> sources_;             // By array.
  WeightIndex index_;
  std::unique_ptr<Arrays> arrays_;
  int uploaded_ = 0;
  std::vector<ScaleLosses> losses_;  // By thread; empty until loading starts.
};

}  // namespace culet::device
