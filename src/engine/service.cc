#include "engine/service.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <condition_variable>
#include <exception>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "base/log.h"
#include "engine/schedule/intake.h"
#include "engine/setup/device_choice.h"
#include "engine/setup/setup.h"

namespace culet {
namespace {

// A router sends nothing to a replica that is not ready, so a failed reload cannot wait for that.
constexpr std::chrono::seconds kReloadPause{5};
constexpr std::chrono::milliseconds kDiskPollTime{20};
constexpr double kLongestRetrySeconds = 60;

EngineOptions ForService(EngineOptions options) {
  options.retention = Retention::kEverything;
  options.warm_up = true;
  return options;
}

}  // namespace

class Service::State {
 public:
  State(std::shared_ptr<const Checkpoint> checkpoint, std::shared_ptr<const Tokenizer> tokenizer,
        const EngineOptions& engine, const ServiceOptions& options)
      : checkpoint_(std::move(checkpoint)),
        tokenizer_(std::move(tokenizer)),

        options_(options),
        plan_(std::make_shared<Plan>(*checkpoint_, tokenizer_.get(), engine)) {
    if (options.max_waiting < 0) {
      FailWrongCall("the queue's length must be 0 or more, but is {}", options.max_waiting);
    }

    statistics_.engine.page_capacity = plan_->setup.limits.budget.Capacity();
    thread_ = std::thread([this] { Work(); });
  }

  void WaitUntilReady() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return statistics_.loads > 0 || failure_; });
    if (failure_) std::rethrow_exception(failure_);
  }

  bool ready() const {
    const std::lock_guard lock(mutex_);
    return statistics_.loads > 0 && !failure_ && !draining_;
  }

  Ticket Submit(std::vector<Submission> submissions, bool is_sequel) {
    const auto cancelled = std::make_shared<std::atomic<bool>>(false);
    const std::shared_ptr<Plan> plan = CurrentPlan();
    std::vector<std::unique_ptr<Job>> jobs;
    try {
      for (Submission& submission : submissions) {
        Request& request = submission.request;
        request.is_cancelled = [cancelled, own = std::move(request.is_cancelled)] {
          return cancelled->load() || (own && own());
        };
        jobs.push_back(plan->intake.Accept(std::move(request)));
      }
    } catch (const Refusal&) {
      const std::lock_guard lock(mutex_);
      statistics_.refused_requests += std::ssize(submissions);
      throw;
    }

    const std::lock_guard lock(mutex_);
    if (!is_sequel || draining_) RequirePlaces(static_cast<int>(jobs.size()));
    const Ticket ticket = ++tickets_;
    for (size_t i = 0; i < jobs.size(); ++i) {
      const Key key = {ticket, i};
      jobs[i]->on_done = [this, key](Reply reply) { replies_.emplace_back(key, std::move(reply)); };
      accepted_[key] = {cancelled, std::move(submissions[i].on_done)};
      inbox_.push_back({std::move(jobs[i]), plan->is_for_gpu()});
    }
    changed_.notify_all();
    return ticket;
  }

  // Those in [first, last].
  void Cancel(Ticket first, Ticket last) {
    const std::lock_guard lock(mutex_);
    for (auto request = accepted_.lower_bound({first, 0});
         request != accepted_.end() && request->first.first <= last; ++request) {
      *request->second.cancelled = true;
    }
  }

  void Drain() {
    const std::lock_guard lock(mutex_);
    draining_ = true;
    changed_.notify_all();
  }

  void Join() {
    const std::lock_guard lock(joining_);
    if (thread_.joinable()) thread_.join();
  }

  ServiceStatistics statistics() const {
    const std::lock_guard lock(mutex_);
    ServiceStatistics statistics = statistics_;
    statistics.engine.waiting = Waiting();
    return statistics;
  }

  Footprint footprint() const { return CurrentPlan()->setup.footprint; }

 private:
  using Key = std::pair<Ticket, size_t>;

  struct Accepted {
    std::shared_ptr<std::atomic<bool>> cancelled;
    std::function<void(Reply)> on_done;
  };

  // Where the model is to run, and within which limits.
  struct Plan {
    Plan(const Checkpoint& checkpoint, const Tokenizer* tokenizer, const EngineOptions& asked)
        : options(ForService(asked)),
          setup(MakeSetupThatFits(checkpoint, options)),
          intake(setup, tokenizer) {
      setup.speculation.reset();
      options.memory_bytes = setup.footprint.budget_bytes;
      const std::optional<DeviceFootprint>& gpu = setup.footprint.gpu;
      options.gpu_is_optional = gpu && MayGiveUpGpu(asked);
      options.device = gpu ? gpu->device.name : "cpu";
      options.gpu_memory_bytes = gpu ? gpu->budget_bytes : 0;
    }

    bool is_for_gpu() const { return setup.footprint.gpu.has_value(); }

    EngineOptions options;  // With these, every load has the limits that requests were measured by.
    Setup setup;            // Never loaded: it only measures requests, on their callers' threads.
    Intake intake;
  };

  struct Arrival {
    std::unique_ptr<Job> job;
    bool measured_for_gpu = false;
  };

  enum class Task : uint8_t { kStep, kUnload, kEnd };

  std::shared_ptr<Plan> CurrentPlan() const {
    const std::lock_guard lock(mutex_);
    return plan_;
  }

  // These two need the lock.
  int Waiting() const { return static_cast<int>(accepted_.size()) - statistics_.engine.running; }

  // An empty queue takes any number, or a large submission could never get in.
  void RequirePlaces(int count) {
    const int waiting = Waiting();
    if (!draining_ && (waiting == 0 || waiting + count <= options_.max_waiting)) return;
    statistics_.refused_requests += count;
    if (draining_) {
      throw Refusal({.reason = Refusal::Reason::kDraining},
                    "the service is shutting down, and takes no more requests");
    }
    const double until_one_ends = request_seconds_ / std::max(statistics_.engine.running, 1);
    const std::chrono::seconds pause(
        std::lround(std::clamp(std::ceil(until_one_ends), 1.0, kLongestRetrySeconds)));
    throw Refusal({.reason = Refusal::Reason::kQueueFull, .retry_after = pause},
                  fmt::format("{} requests are waiting, and the queue holds {}; try again in {} s",
                              waiting, options_.max_waiting, pause.count()));
  }

  // The rest runs on the engine's thread.
  void Work() {
    for (Task task = Task::kStep; task != Task::kEnd; task = NextTask()) {
      try {
        task == Task::kStep ? Step() : Unload();
      } catch (const std::exception& error) {
        FailAll(error);
      }
    }
    Unload();
  }

  Task NextTask() {
    std::unique_lock lock(mutex_);
    const auto is_wanted = [this] { return !accepted_.empty() || draining_; };
    while (statistics_.engine.disk_is_busy && !changed_.wait_for(lock, kDiskPollTime, is_wanted)) {
      lock.unlock();
      Publish();
      lock.lock();
    }
    if (failure_ && statistics_.loads > 0) {
      changed_.wait_for(lock, kReloadPause, is_wanted);
    } else if (engine_ != nullptr && options_.idle_unload.count() > 0) {
      if (!changed_.wait_for(lock, options_.idle_unload, is_wanted)) return Task::kUnload;
    } else {
      changed_.wait(lock, is_wanted);
    }
    return draining_ && accepted_.empty() ? Task::kEnd : Task::kStep;
  }

  void Step() {
    if (engine_ == nullptr) Load();
    std::vector<Arrival> arrivals;
    {
      const std::lock_guard lock(mutex_);
      arrivals.swap(inbox_);
    }

    for (auto& [job, measured_for_gpu] : arrivals) {
      if (measured_for_gpu && !plan_->is_for_gpu()) job = MeasureAgain(*job);
      if (job != nullptr) engine_->Submit(std::move(job));
    }
    const auto has_newcomer = [this] {
      const std::lock_guard lock(mutex_);
      return !inbox_.empty();
    };
    engine_->Step({.after_admission = [this] { Publish(); }, .has_newcomer = has_newcomer});
    // With a dead device the service would stay ready, and fail every request.
    const auto failed = [](const auto& one) {
      return one.second.finish_reason == FinishReason::kError;
    };
    if (std::ranges::any_of(replies_, failed)) engine_->CheckDevice();
    Publish();
  }

  // The CPU's limits may be narrower than the GPU's. Ends a job that breaks them, and returns null.
  std::unique_ptr<Job> MeasureAgain(Job& old) {
    try {
      std::unique_ptr<Job> job = plan_->intake.Accept(old.request());
      job->on_done = std::move(old.on_done);
      job->submitted = old.submitted;
      return job;
    } catch (const std::exception& error) {
      ++earlier_counters_.finished_requests;
      ++earlier_counters_.failed_requests;
      old.on_done(
          {.finish_reason = FinishReason::kError,
           .error = fmt::format("the GPU failed to load, and on the CPU {}", error.what())});
      return nullptr;
    }
  }

  // The plan changes only once the CPU has done better. Until then every load tries the GPU again.
  void Load() {
    auto engine = std::make_unique<Engine>(checkpoint_, tokenizer_, plan_->options);
    if (plan_->is_for_gpu() && !engine->footprint().gpu) {
      auto plan = std::make_shared<Plan>(*checkpoint_, tokenizer_.get(), OnCpu(plan_->options));
      const std::lock_guard lock(mutex_);
      plan_.swap(plan);
    }
    engine_ = std::move(engine);
    Publish();
    const std::lock_guard lock(mutex_);
    ++statistics_.loads;
    failure_ = nullptr;
    changed_.notify_all();
  }

  void Unload() {
    if (engine_ != nullptr) {
      try {
        engine_->SaveCache();
      } catch (const std::exception& error) {
        Warn("the cache was not saved: {}", error.what());
      }
      const EngineStatistics last = engine_->statistics();
      earlier_counters_ += last.counters;
      disk_bytes_ = last.disk_bytes;
      engine_.reset();
    }
    Publish();
  }

  // For a failure that is no one request's own. The model is loaded anew.
  void FailAll(const std::exception& error) {
    Unload();
    std::vector<Arrival> dropped;
    bool was_ready = false;
    {
      const std::lock_guard lock(mutex_);
      was_ready = statistics_.loads > 0 && !failure_;
      failure_ = std::current_exception();
      dropped.swap(inbox_);
      for (const auto& [key, request] : accepted_) {
        replies_.emplace_back(key,
                              Reply{.finish_reason = FinishReason::kError, .error = error.what()});
      }
      changed_.notify_all();
    }
    if (was_ready) Warn("the model is out of service until it loads again: {}", error.what());
    earlier_counters_.finished_requests += std::ssize(replies_);
    earlier_counters_.failed_requests += std::ssize(replies_);
    Publish();
  }

  // The statistics come first, so that whoever has a reply finds it counted.
  void Publish() {
    EngineStatistics now = {.page_capacity = plan_->setup.limits.budget.Capacity(),
                            .disk_bytes = disk_bytes_};
    if (engine_ != nullptr) now = engine_->statistics();
    EngineCounters counters = earlier_counters_;
    now.counters = counters += now.counters;
    std::vector<std::function<void(Reply)>> callbacks;
    {
      const std::lock_guard lock(mutex_);
      statistics_.engine = std::move(now);
      statistics_.loaded = engine_ != nullptr;
      for (const auto& [key, reply] : replies_) {
        callbacks.push_back(std::move(accepted_.extract(key).mapped().on_done));
        const double seconds = reply.prompt_seconds + reply.decode_seconds;
        request_seconds_ += (seconds - request_seconds_) / 4;
      }
    }
    for (size_t i = 0; i < callbacks.size(); ++i) {
      try {
        callbacks[i](std::move(replies_[i].second));
      } catch (const std::exception& error) {
        Warn("a reply was not delivered: {}", error.what());
      }
    }
    replies_.clear();
  }

  const std::shared_ptr<const Checkpoint> checkpoint_;
  const std::shared_ptr<const Tokenizer> tokenizer_;

  const ServiceOptions options_;

  mutable std::mutex mutex_;
  // Only the engine's thread replaces it, and so reads it without the lock.
  std::shared_ptr<Plan> plan_;
  std::condition_variable changed_;
  std::map<Key, Accepted> accepted_;  // Until their replies are on their way.
  std::vector<Arrival> inbox_;
  ServiceStatistics statistics_;
  Ticket tickets_ = 0;
  double request_seconds_ = 0;  // A moving average.
  std::exception_ptr failure_;  // Until the next load.
  bool draining_ = false;

  // The engine thread's own.
  std::unique_ptr<Engine> engine_;
  std::vector<std::pair<Key, Reply>> replies_;
  EngineCounters earlier_counters_;
  size_t disk_bytes_ = 0;  // At the last unload.

  std::mutex joining_;
  std::thread thread_;
};

Service::Service(std::shared_ptr<const Checkpoint> checkpoint,
                 std::shared_ptr<const Tokenizer> tokenizer, const EngineOptions& engine,
                 const ServiceOptions& options)
    : state_(
          std::make_unique<State>(std::move(checkpoint), std::move(tokenizer), engine, options)) {}

Service::~Service() {
  Drain();
  CancelAll();
  Shutdown();
}

void Service::WaitUntilReady() { state_->WaitUntilReady(); }

bool Service::ready() const { return state_->ready(); }

Service::Ticket Service::Submit(std::vector<Submission> submissions) {
  return state_->Submit(std::move(submissions), /*is_sequel=*/false);
}

Service::Ticket Service::Submit(Request request, std::function<void(Reply)> on_done) {
  std::vector<Submission> one;
  one.push_back({std::move(request), std::move(on_done)});
  return Submit(std::move(one));
}

Service::Ticket Service::SubmitSequel(Request request, std::function<void(Reply)> on_done) {
  std::vector<Submission> one;
  one.push_back({std::move(request), std::move(on_done)});
  return state_->Submit(std::move(one), /*is_sequel=*/true);
}

void Service::Cancel(Ticket ticket) { state_->Cancel(ticket, ticket); }

void Service::CancelAll() { state_->Cancel(0, ~Ticket{0}); }

void Service::Drain() { state_->Drain(); }

void Service::Shutdown() {
  Drain();
  state_->Join();
}

ServiceStatistics Service::statistics() const { return state_->statistics(); }

Footprint Service::footprint() const { return state_->footprint(); }

}  // namespace culet
