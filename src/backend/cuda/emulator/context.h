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
struct Table {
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

struct Module {
  std::map<std::string, api::Function> entries;  // Null until it is asked for.
  bool can_wait = false;
};

struct Function {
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

struct Stream {
  std::shared_ptr<Queue> queue;
  std::optional<Capture> capture;
};

struct Event {
  bool has_timing = true;
  bool was_captured = false;
  api::Stream stream = nullptr;
  std::shared_ptr<Queue> queue;
  Work mark;  // Null until it is recorded.
};

struct Context {
  Context();

  api::Stream CreateStream(bool is_blocking);
  // Null is the default stream.
  Stream& StreamOf(api::Stream handle) { return handle ? streams[handle] : default_stream; }

  void Run(Queue& queue, const Work& last = nullptr);
  void RunAll();
  // Refuses, and spoils the captures, if one forbids this thread to allocate, free or wait.
  void RequireNoCapture();
  size_t HandleCount() const;

  int references = 0;
  api::Result fault = api::kSuccess;  // Once set, every call returns it.
  Memory memory;
  Stream default_stream;
  std::vector<std::shared_ptr<Queue>> queues;  // Work outlives its stream.
  Table<api::Module, Module> modules;
  Table<api::Function, Function> functions;
  Table<api::Stream, Stream> streams;
  Table<api::Event, Event> events;
  Table<api::Graph, std::vector<Work>> graphs;
  Table<api::GraphExec, std::vector<Work>> executables;
};

// Adds to the stream's capture if it has one, and else to its queue.
void Submit(Stream& stream, Work work);
// Refuses, and spoils the capture, if the stream has one.
void RequireNotCapturing(Stream& stream, const char* reason);

}  // namespace culet::cuda::emulator
