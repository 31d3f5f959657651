#include "backend/device/stage.h"

#include <utility>

namespace culet::device {

Stage::Stage(Session& session)
    : device_(*session.device), workspace_(device_.NewWorkspace()), beyond_plan_(session) {}

Stage::~Stage() {
  try {
    device_.Wait();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a lost device is idle too.
  }
}

void Stage::Release() {
  device_.Wait();
  workspace_->Release();
  beyond_plan_.Resize(0, {});
  blocks_ = {};
  outputs_ = {};
}

std::byte* Stage::Provide(Pinned& memory, size_t bytes) {
  if (bytes > memory.bytes) {
    // Pinning is slow, and a long prompt's masks grow with every step.
    bytes += std::min(bytes, size_t{8} << 20);
    memory = {};
    memory = {device_.Pin(bytes), bytes};
  }
  return memory.data.get();
}

std::byte* Stage::NextBlock(size_t bytes) { return Provide(blocks_[0], bytes); }

void Stage::UploadNext(Graph& graph, size_t bytes) {
  device_.Wait();
  std::swap(blocks_[0], blocks_[1]);
  UploadAgain(graph, bytes);
}

void Stage::UploadAgain(Graph& graph, size_t bytes) {
  Upload(graph, {blocks_[1].data.get(), bytes});
}

void Stage::Upload(Graph& graph, std::span<const std::byte> block) {
  if (graph.ScratchBytes() > planned_bytes_ + beyond_plan_.bytes()) {
    beyond_plan_.Resize(graph.ScratchBytes() - planned_bytes_, "a step's scratch");
  }
  device_.Wait();
  graph.Upload(block);
}

}  // namespace culet::device
