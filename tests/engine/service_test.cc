// Every wait here is for an event, so the tests are fit for ThreadSanitizer and slow machines.
#include "engine/service.h"

#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <future>
#include <optional>
#include <thread>
#include <vector>

#include "base/temporary_folder.h"
#include "engine/tiny_models.h"

namespace culet {
namespace {

struct Pending {
  Service::Ticket ticket = 0;
  std::future<Reply> reply;
};

Pending Send(Service& service, Request request) {
  const auto promise = std::make_shared<std::promise<Reply>>();
  std::future<Reply> reply = promise->get_future();
  return {service.Submit(std::move(request),
                         [promise](Reply done) { promise->set_value(std::move(done)); }),
          std::move(reply)};
}

template <typename Action>
Refusal::Details RefusalOf(const Action& action) {
  try {
    action();
  } catch (const Refusal& refusal) {
    return refusal.details();
  }
  ADD_FAILURE() << "nothing was refused";
  return {};
}

// Holds the engine's thread in a request's first token.
class Blockade {
 public:
  Blockade(Service& service, int max_tokens) {
    Request request = Sampled({1, 2}, max_tokens);
    request.on_delta = [this, first = true](const Delta&) mutable {
      if (!std::exchange(first, false)) return;
      entered_.set_value();
      is_lifted_.wait();
    };
    const std::future<void> is_entered = entered_.get_future();
    pending = Send(service, request);
    is_entered.wait();
  }

  Reply Lift() {
    lifted_.set_value();
    return pending.reply.get();
  }

  Pending pending;

 private:
  std::promise<void> entered_;
  std::promise<void> lifted_;
  std::future<void> is_lifted_ = lifted_.get_future();
};

TEST(Service, SixteenRequestsOfMixedLengthColdOrCachedGiveTheirSoloReplies) {
  const auto model = TinyModel();
  Engine solo(model, nullptr, {.threads = 1});
  std::vector<Request> requests;
  std::vector<Reply> expected;
  for (int i = 0; i < 16; ++i) {
    requests.push_back(Sampled(RandomTokens(1 + 19 * i, i % 5), 24 - i));  // Some share a start.
    expected.push_back(solo.Run(requests.back()));
  }
  Service service(model, nullptr, {.threads = 1, .chunk = 48});
  for (const bool cached : {false, true}) {
    std::vector<std::future<Reply>> clients;
    clients.reserve(requests.size());
    for (const Request& request : requests) {
      clients.push_back(
          std::async(std::launch::async, [&] { return Send(service, request).reply.get(); }));
    }
    for (int i = 0; i < 16; ++i) {
      const Reply reply = clients[i].get();
      EXPECT_EQ(Outcome(reply), Outcome(expected[i]));
      EXPECT_TRUE(!cached || reply.cached_tokens == reply.prompt_tokens - 1);
    }
  }
  EXPECT_EQ(service.statistics().engine.counters.finished_requests, 32);
}

TEST(Service, ThreeTimesItsCapacityWithCancelsEndsWithEveryPageReturned) {
  const auto model = TinyModel();
  const EngineOptions options = WithRoomFor(1280);
  Service service(model, nullptr, options, {.max_waiting = 6});
  std::atomic<int> accepted = 0;
  const auto client = [&](unsigned seed) {
    Engine solo(model, nullptr, {.threads = 1});
    std::vector<std::pair<Request, Pending>> sent;
    for (unsigned i = 0; i < 6; ++i) {
      const Request request = Sampled(RandomTokens(120 + 9 * i, 6 * seed + i), 40);
      try {
        sent.emplace_back(request, Send(service, request));
        ++accepted;
      } catch (const Refusal& refusal) {
        EXPECT_EQ(refusal.details().reason, Refusal::Reason::kQueueFull);
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
        --i;
        continue;
      }
      if (i % 3 == 2) service.Cancel(sent[i - seed % 3].second.ticket);
      EXPECT_LE(service.statistics().engine.memory_bytes, options.memory_bytes);
    }
    for (auto& [request, pending] : sent) {
      const Reply reply = pending.reply.get();
      EXPECT_TRUE(reply.finish_reason == FinishReason::kCancelled ||
                  Outcome(reply) == Outcome(solo.Run(request)));
    }
  };
  std::vector<std::thread> clients;
  clients.reserve(4);
  for (unsigned seed = 0; seed < 4; ++seed) clients.emplace_back(client, seed);
  for (std::thread& thread : clients) thread.join();
  const EngineStatistics end = service.statistics().engine;
  EXPECT_EQ(end.counters.finished_requests, accepted);
  EXPECT_EQ(end.running + end.waiting + end.pages_in_use.sliding + end.pages_in_use.global, 0);
}

TEST(Service, RefusesWhatNeverFitsAndWhatFindsTheQueueFullAllOrNone) {
  Service service(TinyModel(), nullptr, {.threads = 1, .context = 100}, {.max_waiting = 2});
  const Submission small = {Sampled({1}, 1), [](const Reply&) {}};
  const Submission large = {Sampled(RandomTokens(90, 1), 11), [](const Reply&) {}};
  const Refusal::Details never = RefusalOf([&] { service.Submit({small, large}); });
  EXPECT_EQ(std::pair(never.needed_tokens, never.limit_tokens),
            (std::pair<int64_t, int64_t>(101, 100)));
  EXPECT_THROW(Send(service, Sampled({kVocabulary}, 1)), Error);

  Blockade blockade(service, 1);
  service.Submit({small});
  const Refusal::Details full = RefusalOf([&] { service.Submit({small, small}); });
  EXPECT_EQ(full.reason, Refusal::Reason::kQueueFull);
  EXPECT_GE(full.retry_after.count(), 1);
  service.Submit({small});
  const ServiceStatistics now = service.statistics();
  EXPECT_EQ(now.engine.running, 1);
  EXPECT_EQ(now.engine.waiting, 2);
  EXPECT_EQ(now.refused_requests, 4);
  service.SubmitSequel(small.request, small.on_done);
  EXPECT_EQ(service.statistics().engine.waiting, 3);
  blockade.Lift();
}

TEST(Service, ACancelTakesOneStepAndOnlyItsOwnTicket) {
  Service service(TinyModel(), nullptr, {.threads = 1});
  Blockade blockade(service, 1000);
  Pending other = Send(service, Sampled({3}, 5));
  service.Cancel(blockade.pending.ticket);
  const Reply reply = blockade.Lift();
  EXPECT_EQ(reply.finish_reason, FinishReason::kCancelled);
  EXPECT_EQ(reply.tokens.size(), 1);
  EXPECT_EQ(other.reply.get().tokens.size(), 5);
}

TEST(Service, DrainingFinishesWhatItAcceptedAndDestroyingCancelsIt) {
  std::optional<Service> service(std::in_place, TinyModel(), nullptr, EngineOptions{.threads = 1});
  service->WaitUntilReady();
  EXPECT_TRUE(service->ready());
  Blockade blockade(*service, 10);
  Pending queued = Send(*service, Sampled({3}, 5));
  service->Drain();
  EXPECT_FALSE(service->ready());
  EXPECT_EQ(RefusalOf([&] { Send(*service, Sampled({3}, 5)); }).reason, Refusal::Reason::kDraining);
  EXPECT_EQ(blockade.Lift().tokens.size(), 10);
  service->Shutdown();
  EXPECT_EQ(queued.reply.get().tokens.size(), 5);

  service.emplace(TinyModel(), nullptr, EngineOptions{.threads = 1});
  Pending endless = Send(*service, Sampled({3}, 4000));
  service.reset();
  EXPECT_EQ(endless.reply.get().finish_reason, FinishReason::kCancelled);
}

TEST(Service, UnloadsWhenIdleAndFindsItsConversationsOnDiskAfterwards) {
  const TemporaryFolder folder("service_disk");
  const auto model = TinyModel();
  model->identity = "tiny";
  Service service(model, nullptr, {.threads = 1, .disk_cache_folder = folder.path()},
                  {.idle_unload = std::chrono::milliseconds(1)});
  const Request request = Sampled(RandomTokens(3 * kWindow, 1), 5);
  const Reply cold = Send(service, request).reply.get();
  while (service.statistics().loaded) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  const ServiceStatistics unloaded = service.statistics();
  EXPECT_TRUE(service.ready());
  EXPECT_EQ(unloaded.engine.memory_bytes, 0);
  EXPECT_GT(unloaded.engine.disk_bytes, 0);

  const Reply warm = Send(service, request).reply.get();
  EXPECT_EQ(Outcome(warm), Outcome(cold));
  EXPECT_EQ(warm.cached_tokens, 3 * kWindow - 1);
  EXPECT_EQ(service.statistics().loads, unloaded.loads + 1);
  EXPECT_EQ(service.statistics().engine.counters.generated_tokens, 10);
}

TEST(Service, IsReadyOnlyOnceItHasGeneratedATokenWithItsCacheType) {
  for (const EngineOptions& options :
       {EngineOptions{.threads = 1, .kv_bits = 8},
        EngineOptions{.threads = 1, .precision = Precision::kExact}}) {
    Service service(TinyModel(), nullptr, options);
    service.WaitUntilReady();
    EXPECT_EQ(service.statistics().engine.pages_cached.global, 0);
    EXPECT_EQ(Send(service, Sampled({1}, 2)).reply.get().tokens.size(), 2);
  }

  const auto damaged = TinyModel();
  *const_cast<float*>(reinterpret_cast<const float*>(damaged->Get("norm").data)) = NAN;
  Service service(damaged, nullptr, {.threads = 1});
  EXPECT_THROW(service.WaitUntilReady(), Error);
  EXPECT_FALSE(service.ready());
  EXPECT_NE(Send(service, Sampled({1}, 2)).reply.get().error.find("not finite"), std::string::npos);
  EXPECT_THROW(Service(TinyModel(), nullptr, {.memory_bytes = 1024}), Error);
}

}  // namespace
}  // namespace culet
