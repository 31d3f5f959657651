// Runs requests together, a step at a time.
//
// There is no prefill phase and no decode phase. A request has known tokens and computed tokens,
// and a step lets the computed ones catch up under one budget of rows, running streams first.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "backend/backend.h"
#include "cache/sequence_cache.h"
#include "engine/generation.h"
#include "engine/request_limits.h"

namespace culet {

class Conversation {
 public:
  Conversation(PagePool& pool, int window) : cache(pool, window) {}

  SequenceCache cache;
  bool busy = false;
};

class Scheduler {
 public:
  Scheduler(Backend& backend, const Limits& limits);

  PerKind<int> page_capacity() const { return pool_.capacity(); }

  std::shared_ptr<Conversation> NewConversation();
  void Submit(std::unique_ptr<Generation> generation, std::function<void(Reply)> on_done);
  // Returns false if no request is left.
  bool RunStep();

 private:
  struct Job {
    std::unique_ptr<Generation> generation;
    std::function<void(Reply)> on_done;
    std::shared_ptr<Conversation> conversation;  // The request's, or one just for this job.
    size_t reserved_bytes = 0;

    SequenceCache& cache() const { return conversation->cache; }
    int behind() const { return static_cast<int>(generation->tokens().size()) - cache().length(); }
  };

  // A job's rows in the current step.
  struct Share {
    Job* job = nullptr;
    int rows = 0;
    int first_wanted = 0;
    int wanted = 0;
    bool took_pages = false;
  };

  bool TryToStart(Job& job);
  void EvictIdleConversations(size_t reserved_bytes);
  void AddToStep(Job& job);
  bool RunBackend();
  void Deliver(const Share& share);
  void Retire();

  Backend& backend_;
  Limits limits_;
  PagePool pool_;
  std::vector<std::weak_ptr<Conversation>> conversations_;  // The least recently used first.
  std::deque<Job> waiting_;
  std::deque<Job> running_;
  Step step_;
  std::vector<Share> shares_;
};

}  // namespace culet
