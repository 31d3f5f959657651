// --memory is a limit on the whole process: the server itself, its requests, and the engine.
#pragma once

#include "engine/engine.h"
#include "server/options.h"

namespace culet::server {

// Sets `http.request_memory_bytes` if it is 0, and lowers the engine's budget to what is left.
// Throws if nothing is.
void ShareMemory(const Checkpoint& checkpoint, size_t vocabulary_size, EngineOptions& engine,
                 HttpOptions& http);

}  // namespace culet::server
