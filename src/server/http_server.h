// An asynchronous HTTP/1.1 server on one thread of its own.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "server/http.h"
#include "server/options.h"

namespace culet::server {

inline constexpr size_t kMaxHeaderBytes = 32 << 10;
// After a grace of one timeout, a body must arrive at this average rate.
inline constexpr size_t kMinUploadBytesPerSecond = 8 << 10;
// A reader that falls this far behind its stream is dropped.
inline constexpr size_t kMaxStreamBacklogBytes = 16 << 20;
// All bodies and unsent answers together may take this many times the limit on one body.
inline constexpr size_t kBufferedBodies = 4;

// Called on the server's thread, which nothing may hold up.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // Sees a request before its body is read. A response ends the request there.
  virtual std::optional<HttpResponse> Screen(const HttpRequest& head) = 0;
  virtual void Handle(HttpRequest request, std::shared_ptr<Exchange> exchange) = 0;
  // Words a refusal that the server itself makes. `path` is empty if it could not be read.
  virtual HttpResponse Refuse(const std::string& path, int status, const std::string& message) = 0;
  // Headers that every answer to this request carries.
  virtual HttpHeaders CommonHeaders(const HttpRequest& head) = 0;
  // Told of each answer as it starts.
  virtual void Answered(const std::string& path, int status) = 0;
};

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
  bool is_loopback() const;
  int connections() const;
  int unanswered() const;  // Requests that were handed over, and whose answer is not yet all sent.

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace culet::server
