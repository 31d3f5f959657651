// The connections of an HttpServer: reading requests, writing answers, and the limits on both.
#pragma once

#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <functional>
#include <unordered_set>
#include <vector>

#include "server/http/http.h"
#include "server/http/request_memory.h"
#include "server/options.h"

namespace culet::server {

class Connection;

// Connections over the limit are kept until they have said what they want, which may be /live.
inline constexpr int kSpareConnections = 64;

// What the connections share. Off the server's thread, only the atomics, `memory` and Post() may
// be used.
struct Connections {
  explicit Connections(const HttpOptions& given)
      : options(given), memory(given.request_memory_bytes) {}

  void Add(boost::asio::ip::tcp::socket socket);
  void CloseAll();
  void Post(std::function<void()> task);
  bool full() const { return count - std::ssize(spare) >= options.max_connections; }

  const HttpOptions options;
  HttpHandler* handler = nullptr;
  RequestMemory memory;
  std::unordered_set<Connection*> open;
  std::vector<Connection*> spare;  // Of those, the ones over the limit, oldest first.
  std::atomic<int> count = 0;
  std::atomic<int> unanswered = 0;
  std::atomic<bool> keep_alive = true;
  // Last: its pending handlers own connections, which use the rest.
  boost::asio::io_context io{1};
};

}  // namespace culet::server
