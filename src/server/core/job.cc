#include "server/core/job.h"

#include <algorithm>
#include <mutex>
#include <utility>
#include <variant>

#include "base/log.h"
#include "engine/request/refusal.h"
#include "server/core/media_sources.h"
#include "server/core/request_body.h"

namespace culet::server {
namespace {

bool HasMedia(const ChatRequest& chat) {
  return std::ranges::any_of(chat.messages, [](const ChatMessage& message) {
    return std::ranges::any_of(message.parts, [](const ContentPart& part) {
      return part.kind != ContentPart::Kind::kText;
    });
  });
}

// Text can pass for media in a body, as a document's "data" does, but not here.
size_t TextBytes(const ChatRequest& chat) {
  size_t bytes = 0;
  for (const Tool& tool : chat.tools) {
    bytes += tool.description.size() + tool.parameters.size() + tool.response.size();
  }
  for (const ChatMessage& message : chat.messages) {
    bytes += message.reasoning.size() + message.json_content.size();
    for (const ContentPart& part : message.parts) {
      if (part.kind == ContentPart::Kind::kText) bytes += part.text.size();
    }
    for (const ToolCall& call : message.tool_calls) bytes += call.arguments.size();
    for (const ToolResponse& response : message.tool_responses) bytes += response.value.size();
  }
  return bytes;
}

// From its submission to its answer. A writer may keep the body's text, to repeat it.
size_t HeldBytes(const ApiCall& call, const Order& job) {
  size_t bytes = call.text_bytes;
  for (const Request& request : job.prompts) {
    bytes += kMemoryPerPromptToken * request.prompt.size() * job.choices_per_prompt;
    for (const PlacedMedia& item : request.media) {
      bytes += item.input->image.pixels.size() + sizeof(float) * item.input->samples.size();
    }
  }
  return bytes;
}

// Throws the exception in hand as an ApiError, with `field` if the request is at fault and the
// error names no field of its own.
[[noreturn]] void RethrowAbout(const Error& cause, const std::string& field, Protocol protocol) {
  ApiError error = CurrentApiError();
  const auto* refusal = dynamic_cast<const Refusal*>(&cause);
  if (protocol != Protocol::kOpenAi && refusal != nullptr &&
      refusal->details().reason == Refusal::Reason::kNeverFits) {
    // Agents that see these words shorten their history.
    error.message = fmt::format("prompt is too long: {} tokens > {} maximum; {}",
                                refusal->details().needed_tokens, refusal->details().limit_tokens,
                                error.message);
  }
  if (error.status == 400 && error.param.empty()) error.param = field;
  throw std::move(error);
}

PreparedPrompt BuildPrompt(ApiCall& call, const ChatRequest& chat, const char* field) {
  ReserveForTokenizing(call, TextBytes(chat));
  const auto reserve = [&](size_t bytes) { call.memory->Add(bytes); };
  const auto is_cancelled = [&] { return call.over(); };
  MediaSources sources(call.context.options, is_cancelled, reserve);
  try {
    return call.context.builder.Build(
        chat, {.open = [&](const std::string& source) { return sources.Open(source); },
               .max_tokens = call.context.MaxLength(),
               .is_cancelled = is_cancelled,
               .reserve = reserve});
  } catch (const Error& error) {
    RethrowAbout(error, field, ProtocolOf(call.request.path));
  }
}

// Each choice gets a copy of its prompt, so this cannot wait for the service's own refusal.
void CheckLengthBeforeCopying(const Order& job, int limit) {
  if (job.choices_per_prompt == 1) return;
  for (const Request& request : job.prompts) {
    if (std::ssize(request.prompt) <= limit) continue;
    throw ApiError(400,
                   fmt::format("the prompt has {} tokens, but at most {} fit; shorten it",
                               request.prompt.size(), limit),
                   "context_length_exceeded", job.prompt_field);
  }
}

Usage AddUp(std::span<const Reply> replies, size_t choices_per_prompt) {
  Usage usage;
  for (size_t first = 0; first < replies.size(); first += choices_per_prompt) {
    // Whichever choice computed the prompt, the others then found it cached.
    int cached = replies[first].cached_tokens;
    for (const Reply& reply : replies.subspan(first, choices_per_prompt)) {
      cached = std::min(cached, reply.cached_tokens);
      usage.completion_tokens += std::ssize(reply.tokens);
      usage.reasoning_tokens += reply.reasoning_tokens;
      usage.drafted_tokens += reply.drafted_tokens;
      usage.accepted_tokens += reply.accepted_tokens;
    }
    usage.prompt_tokens += replies[first].prompt_tokens;
    usage.cached_tokens += cached;
  }
  return usage;
}

// Owned by the callbacks of the job's requests. Those hold up the next step, so they format
// nothing.
class RunningJob : public std::enable_shared_from_this<RunningJob> {
 public:
  RunningJob(std::shared_ptr<ApiCall> call, Order& job)
      : call_(std::move(call)),
        writer_(std::move(job.writer)),
        stream_(job.stream),
        choices_per_prompt_(job.choices_per_prompt),
        replies_(job.prompts.size() * choices_per_prompt_),
        last_token_seconds_(replies_.size()) {}

  Submission MakeChoice(int choice, Request request) {
    if (request.sampling.seed) *request.sampling.seed += choice % choices_per_prompt_;
    request.is_cancelled = [call = call_] { return call->over(); };
    request.on_delta = [self = shared_from_this(), choice](const Delta& delta) {
      self->OnDelta(choice, delta);
    };
    return {std::move(request), [self = shared_from_this(), choice](Reply reply) {
              self->OnDone(choice, std::move(reply));
            }};
  }

  // Once the job is accepted: by the thread that submitted it, unless a stream worker comes first.
  void Begin() {
    if (stream_) std::call_once(begun_, [this] { call_->Send(writer_->StartEvents()); });
  }

 private:
  struct Progress {
    int choice = 0;
    std::variant<Delta, Reply> news;
  };

  // These three run on the engine's thread.
  void OnDelta(int choice, const Delta& delta) {
    if (delta.token) {
      const double now = call_->seconds();
      const double last = std::exchange(last_token_seconds_[choice], now);
      call_->context.metrics.Observe(last > 0 ? Latency::kBetweenTokens : Latency::kFirstToken,
                                     now - last);
    }
    if (stream_) Queue({choice, delta});
  }

  void OnDone(int choice, Reply reply) {
    if (stream_) return Queue({choice, std::move(reply)});
    if (!AcceptReply(*call_, reply) || !Keep(choice, std::move(reply))) return;
    // A whole reply with its log-probabilities can take too long for a stream worker.
    call_->RunOn(call_->context.text_workers, [self = shared_from_this()] { self->Finish(); });
  }

  // Sending never blocks, so the queue does not grow with a slow client: its connection bounds
  // that.
  void Queue(Progress progress) {
    const std::lock_guard lock(mutex_);
    queued_.push_back(std::move(progress));
    if (!std::exchange(has_worker_, true)) CallWorker();
  }

  void CallWorker() {
    call_->context.stream_workers.Post([self = shared_from_this()] { self->WriteQueued(); });
  }

  // One worker at a time, which keeps the order. What comes meanwhile waits behind other streams.
  void WriteQueued() {
    std::vector<Progress> batch;
    {
      const std::lock_guard lock(mutex_);
      batch.swap(queued_);
    }
    for (Progress& progress : batch) {
      try {
        Write(progress);
      } catch (const std::exception&) {
        call_->Fail(CurrentApiError());
      }
    }
    const std::lock_guard lock(mutex_);
    has_worker_ = !queued_.empty();
    if (has_worker_) CallWorker();
  }

  void Write(Progress& progress) {
    Begin();
    if (const Delta* delta = std::get_if<Delta>(&progress.news)) {
      if (!call_->over()) call_->Send(writer_->DeltaEvents(progress.choice, *delta));
      return;
    }
    auto& reply = std::get<Reply>(progress.news);
    if (!AcceptReply(*call_, reply) || call_->over()) return;
    call_->Send(writer_->ChoiceEndEvents(progress.choice, reply));
    if (Keep(progress.choice, std::move(reply))) Finish();
  }

  // Returns true for the last reply.
  bool Keep(int choice, Reply reply) {
    replies_[choice] = std::move(reply);
    return ++finished_ == replies_.size();
  }

  void Finish() {
    const Usage usage = AddUp(replies_, choices_per_prompt_);
    if (!stream_) return call_->Respond({.body = writer_->WholeBody(replies_, usage)});
    call_->Send(writer_->EndEvents(usage));
    call_->EndStream();
  }

  const std::shared_ptr<ApiCall> call_;
  const std::unique_ptr<ReplyWriter> writer_;
  const bool stream_;
  const size_t choices_per_prompt_;
  std::once_flag begun_;
  std::vector<Reply> replies_;
  std::vector<double> last_token_seconds_;
  size_t finished_ = 0;

  std::mutex mutex_;
  std::vector<Progress> queued_;
  bool has_worker_ = false;  // One is writing, or has been called.
};

}  // namespace

void PreparePrompt(const std::shared_ptr<ApiCall>& call, ChatRequest chat, const char* field,
                   std::function<void(PreparedPrompt)> next) {
  const bool has_media = HasMedia(chat);
  auto prepare = [call, field, asked = std::move(chat), then = std::move(next)]() mutable {
    PreparedPrompt prompt = BuildPrompt(*call, asked, field);
    asked = {};
    then(std::move(prompt));
  };
  if (!has_media) return prepare();
  CheckRoom(call->context, call->context.media_workers);
  call->RunOn(call->context.media_workers, std::move(prepare));
}

void StartJob(const std::shared_ptr<ApiCall>& call, Order job) {
  const Protocol protocol = ProtocolOf(call->request.path);
  call->request = {};
  CheckLengthBeforeCopying(job, call->context.MaxLength());
  call->memory->Set(HeldBytes(*call, job));
  const auto running = std::make_shared<RunningJob>(call, job);
  std::vector<Submission> submissions;
  for (const Request& request : job.prompts) {
    for (int i = 0; i < job.choices_per_prompt; ++i) {
      submissions.push_back(running->MakeChoice(static_cast<int>(submissions.size()), request));
    }
  }
  try {
    call->context.service.Submit(std::move(submissions));
  } catch (const Error& error) {
    RethrowAbout(error, job.prompt_field, protocol);
  }
  running->Begin();
}

bool AcceptReply(ApiCall& call, const Reply& reply) {
  Metrics& metrics = call.context.metrics;
  metrics.CountFinish(reply.finish_reason);
  if (reply.finish_reason == FinishReason::kCancelled) {
    call.Fail(ShuttingDown());  // The only cause that leaves a client to tell.
    return false;
  }
  if (reply.finish_reason == FinishReason::kError) {
    Warn("a request failed: {}", reply.error);
    call.Fail({500, reply.error, "generation_failed"});
    return false;
  }
  metrics.Observe(Latency::kQueue, reply.queue_seconds);
  metrics.Observe(Latency::kWhole, call.seconds());
  return true;
}

}  // namespace culet::server
