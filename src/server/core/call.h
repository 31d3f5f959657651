// One request from its arrival to its answer, and the parts of the server that it may use.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/prompt/prompt_builder.h"
#include "engine/service.h"
#include "server/core/metrics.h"
#include "server/core/workers.h"
#include "server/http/api_error.h"
#include "server/http/http_server.h"
#include "server/options.h"

namespace culet::server {

struct ServerContext {
  const ServerOptions options;
  const HttpServer& http;
  const std::shared_ptr<const Tokenizer> tokenizer;
  const PromptBuilder builder;
  const int64_t started;  // Unix time.
  Metrics metrics;
  std::atomic<bool> draining = false;
  // Media has threads of its own, so that no text waits for a film or a download.
  Workers text_workers{4};
  Workers media_workers{2};
  // These only write out streams, so that none waits for a long text to be tokenized.
  Workers stream_workers{2};
  Service service;

  // The most tokens of prompt and reply together, by the model, the options and the memory.
  int MaxLength() const;
};

class ApiCall : public std::enable_shared_from_this<ApiCall> {
 public:
  ApiCall(ServerContext& server, HttpRequest arrived, std::shared_ptr<Exchange> exchange)
      : context(server),
        request(std::move(arrived)),
        memory(std::move(request.charge)),
        protocol_(ProtocolOf(request.path)),
        exchange_(std::move(exchange)) {}

  // Runs `task` on a worker unless the call is over by then. What it logs becomes this call's
  // notices, and what it throws becomes the answer. A call has one task at a time.
  void RunOn(Workers& workers, std::function<void()> task);

  // Any thread may call these.
  void Respond(HttpResponse response);
  void Send(std::string events);  // The first starts the stream, even if it is empty.
  void EndStream();
  void Fail(const ApiError& error);
  bool over() const { return failed_ || exchange_->abandoned(); }
  double seconds() const;  // Since the request arrived.

  ServerContext& context;
  HttpRequest request;
  const std::shared_ptr<MemoryCharge> memory;  // Given back with the answer.
  size_t text_bytes = 0;                       // Of the body, media aside; unless it is small.
  std::vector<std::string> notices;
  HttpHeaders headers;  // For the answer.

 private:
  const Protocol protocol_;
  const std::shared_ptr<Exchange> exchange_;
  const std::chrono::steady_clock::time_point arrival_ = std::chrono::steady_clock::now();
  std::once_flag open_stream_;
  std::atomic<bool> streaming_ = false;
  std::atomic<bool> failed_ = false;
};

// Throws the 429 that tells a client to come back, if as many wait for `workers` as may.
void CheckRoom(const ServerContext& context, const Workers& workers);

int64_t UnixTime();
// `prefix` and 24 random letters and digits.
std::string NewId(std::string_view prefix);

}  // namespace culet::server
