#include "engine/scheduler.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "base/error.h"

namespace culet {
namespace {

// Whatever a request's own work or callbacks throw ends that request alone.
template <typename Work>
void Isolated(Generation& generation, const Work& work) {
  try {
    work();
  } catch (const std::exception& error) {
    generation.Abandon(error.what());
  }
}

}  // namespace

Scheduler::Scheduler(Backend& backend, const Limits& limits)
    : backend_(backend),
      limits_(limits),
      pool_(limits.page_bytes, limits.kv_budget_bytes,
            [&backend](KvKind kind, PageId page) { backend.DiscardPage(kind, page); }) {}

std::shared_ptr<Conversation> Scheduler::NewConversation() {
  return std::make_shared<Conversation>(pool_, limits_.window);
}

void Scheduler::Submit(std::unique_ptr<Generation> generation, std::function<void(Reply)> on_done) {
  std::shared_ptr<Conversation> conversation = generation->request().conversation;
  if (conversation == nullptr) conversation = NewConversation();
  if (conversation->busy) FailWrongCall("the conversation is still serving another request");
  conversation->busy = true;
  waiting_.push_back({std::move(generation), std::move(on_done), std::move(conversation)});
}

// A running job has a reservation for its peak, so it can always finish.
bool Scheduler::TryToStart(Job& job) {
  Generation& generation = *job.generation;
  size_t reserved = 0;
  for (const Job& other : running_) reserved += other.reserved_bytes;
  const auto fits = [&](int restore_points) {
    job.reserved_bytes = limits_.KvBytes(generation.max_computed(), restore_points);
    return reserved + job.reserved_bytes <= pool_.budget_bytes();
  };
  int restore_points = generation.request().conversation != nullptr ? kMaxRestorePoints : 0;
  while (!fits(restore_points)) {
    if (restore_points-- == 0) return false;
  }

  // The first position whose logits are wanted has to be computed, cached or not.
  const int reusable = generation.WantsLogitsAt(0) ? 0 : generation.prompt_length() - 1;
  const int cached = job.cache().ResumeAt(generation.tokens().first(reusable));
  std::vector points = {generation.prompt_length(), cached};
  points.resize(restore_points);
  job.cache().SetRestorePoints(std::move(points));
  std::erase_if(conversations_, [&](const std::weak_ptr<Conversation>& idle) {
    return idle.expired() || idle.lock() == job.conversation;
  });
  EvictIdleConversations(reserved + job.reserved_bytes);
  generation.Start(cached);
  return true;
}

void Scheduler::EvictIdleConversations(size_t reserved_bytes) {
  size_t room = pool_.budget_bytes() - reserved_bytes;
  for (size_t i = conversations_.size(); i-- > 0;) {
    SequenceCache& cache = conversations_[i].lock()->cache;
    if (pool_.Bytes(cache.held_pages()) > room) cache.ResumeAt({});
    room -= pool_.Bytes(cache.held_pages());
  }
}

void Scheduler::AddToStep(Job& job) {
  const Generation& generation = *job.generation;
  const int sequence = static_cast<int>(step_.page_tables.size());
  Share share{.job = &job, .first_wanted = static_cast<int>(step_.wanted.size())};
  for (; share.rows < job.behind() && std::ssize(step_.rows) < limits_.chunk; ++share.rows) {
    const int position = job.cache().length() + share.rows;
    if (generation.WantsLogitsAt(position)) {
      if (std::ssize(step_.wanted) == limits_.max_wanted) break;
      step_.wanted.push_back(static_cast<int>(step_.rows.size()));
      ++share.wanted;
    }
    const PerKind<Interval> visible = {
        .sliding = {std::max(position - limits_.window + 1, 0), position + 1},
        .global = {0, position + 1}};
    step_.rows.push_back({generation.tokens()[position], position, sequence, visible});
  }
  if (share.rows == 0) return;
  const int pages_before = job.cache().held_pages().global;
  job.cache().Prepare(share.rows);
  share.took_pages = job.cache().held_pages().global > pages_before;
  step_.page_tables.push_back(
      {job.cache().table(KvKind::kSliding), job.cache().table(KvKind::kGlobal)});
  shares_.push_back(share);
}

// A back end fails for want of memory for new pages, so that ends the jobs which took some. The
// others run their rows again in the next step.
bool Scheduler::RunBackend() {
  try {
    backend_.Run(step_);
    return true;
  } catch (const std::exception& error) {
    const bool any_grew = std::ranges::any_of(shares_, &Share::took_pages);
    for (const Share& share : shares_) {
      if (share.took_pages || !any_grew) share.job->generation->Abandon(error.what());
    }
    return false;
  }
}

void Scheduler::Deliver(const Share& share) {
  Generation& generation = *share.job->generation;
  SequenceCache& cache = share.job->cache();
  cache.Commit(generation.tokens().subspan(cache.length(), share.rows));
  Isolated(generation, [&] {
    for (int i = share.first_wanted; i < share.first_wanted + share.wanted; ++i) {
      generation.Accept(step_.rows[step_.wanted[i]].position, backend_.Output(i));
    }
    generation.Advance(cache.length());
  });
}

// Callbacks come last: they may submit requests, or throw.
void Scheduler::Retire() {
  for (std::deque<Job>* jobs : {&running_, &waiting_}) {
    const auto is_finished = [](const Job& job) { return job.generation->finished(); };
    for (auto found = std::ranges::find_if(*jobs, is_finished); found != jobs->end();
         found = std::ranges::find_if(*jobs, is_finished)) {
      const Job job = std::move(*found);
      jobs->erase(found);
      Reply reply = job.generation->TakeReply();
      job.conversation->busy = false;
      if (jobs == &running_) {
        // What led to an error is not worth keeping, and may hold a NaN.
        const bool keeps = job.generation->request().conversation != nullptr &&
                           reply.finish_reason != FinishReason::kError;
        if (keeps) conversations_.push_back(job.conversation);
        if (!keeps) job.cache().ResumeAt({});
      }
      job.on_done(std::move(reply));
    }
  }
}

bool Scheduler::RunStep() {
  for (std::deque<Job>* jobs : {&running_, &waiting_}) {
    for (const Job& job : *jobs) {
      Generation& generation = *job.generation;
      const auto& is_cancelled = generation.request().is_cancelled;
      Isolated(generation, [&] {
        if (!generation.finished() && is_cancelled && is_cancelled()) {
          generation.Finish(FinishReason::kCancelled);
        }
      });
    }
  }
  Retire();
  while (!waiting_.empty() && TryToStart(waiting_.front())) {
    running_.push_back(std::move(waiting_.front()));
    waiting_.pop_front();
  }

  step_.rows.clear();
  step_.page_tables.clear();
  step_.wanted.clear();
  shares_.clear();
  for (const bool streaming : {true, false}) {
    for (Job& job : running_) {
      if ((job.behind() == 1) == streaming) AddToStep(job);
    }
  }
  if (!shares_.empty() && RunBackend()) {
    for (const Share& share : shares_) Deliver(share);
  }
  Retire();
  return !running_.empty() || !waiting_.empty();
}

}  // namespace culet
