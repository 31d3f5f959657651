// The exported functions for streams, graphs and events.
#include <chrono>

#include "backend/cuda/emulator/driver.h"

namespace culet::cuda::emulator {
namespace {

// A graph can be destroyed with no context current.
template <class Handle>
void DestroyGraph(HandleTable<Handle, std::vector<Work>> EmulatedContext::* table, Handle handle) {
  for (auto& [device, context] : TheDriver().contexts) {
    if ((context.*table).objects.erase(handle)) return;
  }
  throw CallError{kInvalidValue, "the handle is not a living one"};
}

// An end that fails still ends the capture, so a planted failure must too.
void AbandonCapture(api::CuStream handle) {
  const std::lock_guard lock(TheDriver().mutex);
  for (auto& [device, context] : TheDriver().contexts) {
    const auto found = context.streams.objects.find(handle);
    if (found != context.streams.objects.end()) found->second.capture.reset();
  }
}

// Null if the event has not been recorded.
const Mark* MarkOf(EmulatedContext& context, const EmulatedEvent& event) {
  if (event.was_captured) {
    const auto found = context.streams.objects.find(event.stream);
    if (found != context.streams.objects.end() && found->second.capture) {
      found->second.capture->is_invalid = true;
    }
    throw CallError{kCapturedEvent, "the event was last recorded in a capture"};
  }
  return std::get_if<Mark>(event.mark.get());
}

std::chrono::steady_clock::time_point TimeOf(EmulatedContext& context, api::CuEvent handle) {
  const EmulatedEvent& event = context.events[handle];
  const Mark* mark = MarkOf(context, event);
  if (!mark) throw CallError{kInvalidHandle, "the event has not been recorded"};
  Require(event.has_timing, kInvalidHandle, "the event has no timing");
  Require(mark->reached.has_value(), kNotReady);
  return *mark->reached;
}

}  // namespace

CULET_EXPORT api::Result cuStreamCreate(api::CuStream* stream, unsigned flags) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    Require(flags <= api::kStreamNonBlocking, kInvalidValue, "unknown flags");
    api::CuStream& result = Required(stream);
    result = context.CreateStream(flags != api::kStreamNonBlocking);
  });
}

CULET_EXPORT api::Result cuStreamDestroy_v2(api::CuStream stream) {
  return CallInContext(__func__, [&](EmulatedContext& context) { context.streams.Remove(stream); });
}

CULET_EXPORT api::Result cuStreamSynchronize(api::CuStream handle) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    EmulatedStream& stream = context.StreamOf(handle);
    RequireNotCapturing(stream, "the stream is capturing");
    context.RequireNoCapture();
    context.Run(*stream.queue);
  });
}

CULET_EXPORT api::Result cuStreamBeginCapture_v2(api::CuStream handle, int mode) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    Require(handle, kNotWhileCapturing, "the default stream cannot capture");
    Require(mode >= 0 && mode <= 2, kInvalidValue, "unknown mode");
    EmulatedStream& stream = context.streams[handle];
    Require(!stream.capture, kIllegalState, "the stream is already capturing");
    stream.capture = Capture{static_cast<Capture::Mode>(mode)};
  });
}

CULET_EXPORT api::Result cuStreamEndCapture(api::CuStream handle, api::CuGraph* graph) {
  if (graph) *graph = nullptr;
  const api::Result result = CallInContext(__func__, [&](EmulatedContext& context) {
    EmulatedStream& stream = context.StreamOf(handle);
    Require(stream.capture.has_value(), kIllegalState, "the stream is not capturing");
    Capture capture = *std::exchange(stream.capture, std::nullopt);
    Require(capture.mode == Capture::Mode::kRelaxed || capture.thread == std::this_thread::get_id(),
            kCaptureOfAnotherThread, "another thread began the capture");
    Require(!capture.is_invalid, kCaptureInvalidated);
    api::CuGraph& captured = Required(graph);
    captured = context.graphs.Add(std::move(capture.work));
  });
  if (result != api::kSuccess) AbandonCapture(handle);
  return result;
}

CULET_EXPORT api::Result cuGraphInstantiateWithFlags(api::CuGraphExec* executable,
                                                     api::CuGraph graph, unsigned long long flags) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    Require(flags == 0, kInvalidValue, "flags are not emulated");
    api::CuGraphExec& result = Required(executable);
    result = context.executables.Add(context.graphs[graph]);
  });
}

CULET_EXPORT api::Result cuGraphLaunch(api::CuGraphExec executable, api::CuStream handle) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    EmulatedStream& stream = context.StreamOf(handle);
    RequireNotCapturing(stream, "the stream is capturing");
    const std::vector<Work>& graph = context.executables[executable];
    // No kernel starts early across a graph's edge.
    Submit(stream, MakeWork(Mark{}));
    for (const Work& work : graph) Submit(stream, work);
    Submit(stream, MakeWork(Mark{}));
  });
}

CULET_EXPORT api::Result cuGraphDestroy(api::CuGraph graph) {
  return CallAfterInit(__func__, [&] { DestroyGraph(&EmulatedContext::graphs, graph); });
}

CULET_EXPORT api::Result cuGraphExecDestroy(api::CuGraphExec executable) {
  return CallAfterInit(__func__, [&] { DestroyGraph(&EmulatedContext::executables, executable); });
}

CULET_EXPORT api::Result cuEventCreate(api::CuEvent* event, unsigned flags) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    Require(flags < 4, kInvalidValue, "those flags are not emulated");
    api::CuEvent& result = Required(event);
    result = context.events.Add({.has_timing = !(flags & api::kEventWithoutTiming)});
  });
}

CULET_EXPORT api::Result cuEventRecord(api::CuEvent event, api::CuStream handle) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    EmulatedStream& stream = context.StreamOf(handle);
    EmulatedEvent& recorded = context.events[event];
    const bool captures = stream.capture.has_value();
    recorded = {recorded.has_timing, captures, handle, stream.queue, MakeWork(Mark{})};
    if (!captures) Submit(stream, recorded.mark);
  });
}

CULET_EXPORT api::Result cuEventSynchronize(api::CuEvent handle) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    const EmulatedEvent& event = context.events[handle];
    const Mark* mark = MarkOf(context, event);
    context.RequireNoCapture();
    if (mark && !mark->reached) context.Run(*event.queue, event.mark);
  });
}

CULET_EXPORT api::Result cuEventElapsedTime(float* milliseconds, api::CuEvent start,
                                            api::CuEvent end) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    const auto began = TimeOf(context, start);
    const std::chrono::duration<float, std::milli> elapsed = TimeOf(context, end) - began;
    Required(milliseconds) = elapsed.count();
  });
}

CULET_EXPORT api::Result cuEventDestroy_v2(api::CuEvent event) {
  return CallInContext(__func__, [&](EmulatedContext& context) { context.events.Remove(event); });
}

}  // namespace culet::cuda::emulator
