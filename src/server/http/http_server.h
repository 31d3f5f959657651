// An asynchronous HTTP/1.1 server on one thread of its own.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/http/http.h"
#include "server/http/request_memory.h"
#include "server/options.h"

namespace culet::server {

class HttpServer {
 public:
  // Listens on every address of the host, or throws. No connection is served before Start().
  explicit HttpServer(const HttpOptions& options);
  // Every Exchange must be gone by now.
  ~HttpServer();
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

  void Start(HttpHandler& handler);
  // From now on each answer ends its connection, so that clients move elsewhere.
  void RefuseKeepAlive();
  // Closes every connection, and returns once the handler will not be called again.
  void Stop();

  std::string url() const;  // With the port that was bound.
  const std::vector<std::string>& addresses() const;
  RequestMemory& memory() const;
  int connections() const;
  int unanswered() const;  // Requests whose headers have arrived, until their answers are sent.

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace culet::server
