#include "server/core/memory_shares.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/memory.h"
#include "server/http/request_memory.h"

namespace culet::server {
namespace {

// The tokenizer and the grammar's index of it, threads, and the buffers of small requests.
size_t OwnMemoryBytes(size_t vocabulary_size) {
  constexpr size_t kFixedBytes = 12 << 20;
  constexpr size_t kBytesPerToken = 128;
  return kFixedBytes + kBytesPerToken * vocabulary_size;
}

// A quarter of what the model can spare, but enough for a text that fills a stated context.
size_t UsualRequestBytes(const Footprint& model, int context) {
  constexpr size_t kAmpleBytes = size_t{1} << 30;
  constexpr size_t kTextBytesPerToken = 5;
  const size_t needed = model.weight_bytes + model.scratch_bytes +
                        (context > 0 ? model.sliding_kv_bytes + model.global_kv_bytes : 0);
  if (needed >= model.budget_bytes) return 0;
  return std::max(std::min((model.budget_bytes - needed) / 4, kAmpleBytes),
                  context * kTextBytesPerToken * (kMemoryPerBodyByte + kMemoryPerTextByte));
}

size_t BudgetLess(size_t budget, size_t bytes, const char* whose) {
  if (budget > bytes) return budget - bytes;
  Fail("{} {} before any model, but the memory budget has {} for that; raise --memory", whose,
       HumanBytes(bytes), HumanBytes(budget));
}

}  // namespace

void ShareMemory(const Checkpoint& checkpoint, size_t vocabulary_size, EngineOptions& engine,
                 HttpOptions& http) {
  const size_t given = engine.memory_bytes;
  const size_t own = OwnMemoryBytes(vocabulary_size);
  // The default budget leaves room for the server already.
  if (given > 0) engine.memory_bytes = BudgetLess(given, own, "the server needs");
  const Footprint model = EstimateFootprint(checkpoint, engine);
  size_t& requests = http.request_memory_bytes;
  if (requests == 0) requests = UsualRequestBytes(model, engine.context);
  if (requests > 0) {
    engine.memory_bytes = BudgetLess(model.budget_bytes, requests, "--request-memory takes");
  }
  if (given == 0) return;
  Notice("of --memory the server keeps {} and its requests {}, which leaves the model {}",
         HumanBytes(own), HumanBytes(requests), HumanBytes(engine.memory_bytes));
}

}  // namespace culet::server
