// The memory that a step needs: scratch on the device, and on the host its inputs and outputs.
// Runners that never have a step under way at once can share it.
#pragma once

#include <array>
#include <memory>

#include "backend/device/session.h"

namespace culet::device {

class Stage {
 public:
  explicit Stage(Session& session);
  ~Stage();
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  Workspace& workspace() const { return *workspace_; }

  // This much scratch is in the session's plan. Any more comes out of its spare memory.
  void SetPlannedBytes(size_t bytes) { planned_bytes_ = bytes; }
  // Takes the scratch that a graph needs now, rather than when it first runs.
  void Reserve(Graph& graph) { Upload(graph, {}); }
  void Release();

  // There are two blocks of inputs, so that the host fills one while the device reads the other.
  // This is the host's. It keeps its contents unless it has to grow.
  std::byte* NextBlock(size_t bytes);
  // Waits for the device, and hands it the host's block, or else the one it had before.
  void UploadNext(Graph& graph, size_t bytes);
  void UploadAgain(Graph& graph, size_t bytes);

  // The device must be idle.
  std::byte* Outputs(size_t bytes) { return Provide(outputs_, bytes); }

 private:
  struct Pinned {
    std::shared_ptr<std::byte> data;
    size_t bytes = 0;
  };

  std::byte* Provide(Pinned& memory, size_t bytes);
  void Upload(Graph& graph, std::span<const std::byte> block);

  Device& device_;
  const std::unique_ptr<Workspace> workspace_;
  size_t planned_bytes_ = 0;
  Claim beyond_plan_;
  std::array<Pinned, 2> blocks_;  // The host's, then the device's.
  Pinned outputs_;
};

}  // namespace culet::device
