// The OpenAI-compatible server: one model behind an HTTP port.
#pragma once

#include <memory>
#include <string>

#include "frontend/open_model.h"
#include "server/options.h"

namespace culet::server {

class Server {
 public:
  // Answers from now on, while the model loads in the background.
  Server(const OpenedModel& model, const ModelOptions& running, const ServerOptions& options);
  // Drops the requests that are left, and waits for the cache to reach the disk.
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  std::string url() const;
  // Waits until the model has generated a token. Throws what kept it from that.
  void WaitUntilReady();

  // From now on /health and new work get 503. Requests whose headers have arrived run to their end.
  void Drain();
  int unanswered() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace culet::server
