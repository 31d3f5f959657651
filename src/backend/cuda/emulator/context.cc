#include "backend/cuda/emulator/context.h"

namespace culet::cuda::emulator {

uintptr_t NewHandle() {
  static uintptr_t last = 0x1000;
  return last += 16;
}

EmulatedContext::EmulatedContext()
    : default_stream{std::make_shared<Queue>()}, queues{default_stream.queue} {}

// A blocking stream keeps its order with the default stream by sharing that one's queue.
api::CuStream EmulatedContext::CreateStream(bool is_blocking) {
  if (is_blocking) return streams.Add({default_stream.queue});
  return streams.Add({queues.emplace_back(std::make_shared<Queue>())});
}

void EmulatedContext::Run(Queue& queue, const Work& last) {
  try {
    queue.Run(memory, last);
  } catch (const CallError& refusal) {
    fault = refusal.code;
    throw;
  }
}

void EmulatedContext::RunAll() {
  for (const auto& queue : queues) Run(*queue);
  std::erase_if(queues, [](const auto& queue) { return queue.use_count() == 1; });
}

void EmulatedContext::RequireNoCapture() {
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

size_t EmulatedContext::HandleCount() const {
  return modules.objects.size() + streams.objects.size() + events.objects.size() +
         graphs.objects.size() + executables.objects.size();
}

void Submit(EmulatedStream& stream, Work work) {
  if (!stream.capture) return stream.queue->Add(std::move(work));
  Require(!stream.capture->is_invalid, kCaptureInvalidated);
  stream.capture->work.push_back(std::move(work));
}

void RequireNotCapturing(EmulatedStream& stream, const char* reason) {
  if (!stream.capture) return;
  stream.capture->is_invalid = true;
  throw CallError{kNotWhileCapturing, reason};
}

}  // namespace culet::cuda::emulator
