#include "backend/cuda/emulator/context.h"

namespace culet::cuda::emulator {

uintptr_t NewHandle() {
  static uintptr_t last = 0x1000;
  return last += 16;
}

Context::Context() : default_stream{std::make_shared<Queue>()}, queues{default_stream.queue} {}

// A blocking stream keeps its order with the default stream by sharing that one's queue.
api::Stream Context::CreateStream(bool is_blocking) {
  if (is_blocking) return streams.Add({default_stream.queue});
  return streams.Add({queues.emplace_back(std::make_shared<Queue>())});
}

void Context::Run(Queue& queue, const Work& last) {
  try {
    queue.Run(memory, last);
  } catch (const Refusal& refusal) {
    fault = refusal.code;
    throw;
  }
}

void Context::RunAll() {
  for (const auto& queue : queues) Run(*queue);
  std::erase_if(queues, [](const auto& queue) { return queue.use_count() == 1; });
}

void Context::RequireNoCapture() {
  bool is_forbidden = false;
  for (auto& [handle, stream] : streams.objects) {
    std::optional<Capture>& capture = stream.capture;
    if (!capture || capture->mode == Capture::Mode::kRelaxed) continue;
    if (capture->mode == Capture::Mode::kGlobal || capture->thread == std::this_thread::get_id()) {
      is_forbidden = capture->is_invalid = true;
    }
  }
  Require(!is_forbidden, kNotWhileCapturing, "it may not be called during a capture");
}

size_t Context::HandleCount() const {
  return modules.objects.size() + streams.objects.size() + events.objects.size() +
         graphs.objects.size() + executables.objects.size();
}

void Submit(Stream& stream, Work work) {
  if (!stream.capture) return stream.queue->Add(std::move(work));
  Require(!stream.capture->is_invalid, kCaptureInvalidated);
  stream.capture->work.push_back(std::move(work));
}

void RequireNotCapturing(Stream& stream, const char* reason) {
  if (!stream.capture) return;
  stream.capture->is_invalid = true;
  throw Refusal{kNotWhileCapturing, reason};
}

}  // namespace culet::cuda::emulator
