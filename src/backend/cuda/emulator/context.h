// A device's primary context, and all that it owns.
#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "backend/cuda/driver_api.h"
#include "backend/cuda/emulator/queue.h"
#include "backend/cuda/emulator/refusal.h"

namespace culet::cuda::emulator {

// No handle is given out twice, so a stale one is always refused.
uintptr_t NewHandle();

template <class Handle, class Object>
struct HandleTable {
  Handle Add(Object object) {
    return objects.emplace(std::bit_cast<Handle>(NewHandle()), std::move(object)).first->first;
  }
  Object& operator[](Handle handle) {
    const auto found = objects.find(handle);
    Require(found != objects.end(), kInvalidHandle,
            "the handle is not a living one of the context");
    return found->second;
  }
  void Remove(Handle handle) {
    (*this)[handle];
    objects.erase(handle);
  }

  std::map<Handle, Object> objects;
};

struct EmulatedModule {
  std::map<std::string, api::CuFunction> entries;  // Null until it is asked for.
  bool can_wait = false;
};

struct EmulatedFunction {
  const Kernel* kernel;
  bool can_wait;
  unsigned max_shared_bytes = kUsualSharedBytes;
};

struct Capture {
  enum class Mode : unsigned char { kGlobal, kThreadLocal, kRelaxed };

  Mode mode;
  std::thread::id thread = std::this_thread::get_id();
  bool is_invalid = false;
  std::vector<Work> work;
};

struct EmulatedStream {
  std::shared_ptr<Queue> queue;
  std::optional<Capture> capture;
};

struct EmulatedEvent {
  bool has_timing = true;
  bool was_captured = false;
  api::CuStream stream = nullptr;
  std::shared_ptr<Queue> queue;
  Work mark;  // Null until it is recorded.
};

struct EmulatedContext {
  EmulatedContext();

  api::CuStream CreateStream(bool is_blocking);
  // Null is the default stream.
  EmulatedStream& StreamOf(api::CuStream handle) {
    return handle ? streams[handle] : default_stream;
  }

  void Run(Queue& queue, const Work& last = nullptr);
  void RunAll();
  // Refuses, and spoils the captures, if one forbids this thread to allocate, free or wait.
  void RequireNoCapture();
  size_t HandleCount() const;

  int references = 0;
  api::Result fault = api::kSuccess;  // Once set, every call returns it.
  Memory memory;
  EmulatedStream default_stream;
  std::vector<std::shared_ptr<Queue>> queues;  // Work outlives its stream.
  HandleTable<api::CuModule, EmulatedModule> modules;
  HandleTable<api::CuFunction, EmulatedFunction> functions;
  HandleTable<api::CuStream, EmulatedStream> streams;
  HandleTable<api::CuEvent, EmulatedEvent> events;
  HandleTable<api::CuGraph, std::vector<Work>> graphs;
  HandleTable<api::CuGraphExec, std::vector<Work>> executables;
};

// Adds to the stream's capture if it has one, and else to its queue.
void Submit(EmulatedStream& stream, Work work);
// Refuses, and spoils the capture, if the stream has one.
void RequireNotCapturing(EmulatedStream& stream, const char* reason);

}  // namespace culet::cuda::emulator
