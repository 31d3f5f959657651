// HTTP messages as plain values, and the handle through which a request is answered.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace culet::server {

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

struct HttpRequest {
  std::string method;
  std::string path;     // Without the query, and still percent-encoded.
  HttpHeaders headers;  // Names in lower case.
  std::string body;
  std::shared_ptr<void> charge;  // While it lives, the body counts against the buffer limit.

  // The first header of that name, or nothing.
  std::string_view Header(std::string_view name) const;
};

struct HttpResponse {
  int status = 200;
  std::string content_type = "application/json";
  std::string body;
  HttpHeaders headers;  // Values must hold no line break.
};

// The answer to one request: Respond(), or OpenStream(), Send()... and CloseStream(). Any thread
// may call, and no call blocks. If the last handle goes with the answer unfinished, the connection
// is closed.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual void Respond(HttpResponse response) = 0;
  // Starts a stream of server-sent events. Silences in it are filled with `ping`, a literal.
  virtual void OpenStream(HttpHeaders headers, const char* ping) = 0;
  virtual void Send(std::string events) = 0;
  virtual void CloseStream() = 0;

  // The client has left, or was dropped for being too slow.
  virtual bool abandoned() const = 0;
};

// `data` is one line.
inline std::string Event(const std::string& data) { return "data: " + data + "\n\n"; }
inline std::string NamedEvent(const std::string& name, const std::string& data) {
  return "event: " + name + "\n" + Event(data);
}

std::string LowerAscii(std::string_view text);
std::string_view TrimBlanks(std::string_view text);
// Leaves alone a '%' that two hexadecimal digits do not follow.
std::string DecodePercents(std::string_view text);

}  // namespace culet::server
