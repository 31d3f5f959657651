// One HTTP request through libcurl. Redirects are followed here, not by libcurl, so that the rule
// on where the token may go is ours and the same in every version of the library.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "hub/cancellation.h"
#include "hub/settings.h"

namespace culet::hub {

// The hub refused, could not be reached or made no sense; nothing is wrong on this machine.
class HubError : public Error {
 public:
  enum class Retry : uint8_t { kNever, kWorthwhile };

  explicit HubError(const std::string& message, Retry retry = Retry::kNever,
                    std::chrono::seconds wait = {})
      : Error(ErrorKind::kFailure, message), retry_(retry), wait_(wait) {}

  bool transient() const { return retry_ == Retry::kWorthwhile; }
  std::chrono::seconds wait() const { return wait_; }  // As the server asked.

 private:
  Retry retry_;
  std::chrono::seconds wait_;
};

struct HubResponse {
  long status = 0;
  std::map<std::string, std::string> headers;  // Names in lower case.

  bool ok() const { return status == 200 || status == 206; }
  bool redirect() const { return status >= 301 && status <= 308 && headers.contains("location"); }
  std::string Header(const std::string& name) const;
  std::optional<uint64_t> NumberHeader(const std::string& name) const;
};

struct HubRequest {
  std::string url;
  uint64_t offset = 0;  // Asks for the bytes from here on.
  // Receives the body of a successful response in pieces. Without it, the request is a HEAD.
  std::function<void(const HubResponse&, std::string_view)> on_body;
  // A redirect with this header is the answer, and is not followed.
  std::string stop_at_header;
};

class HttpSession {
 public:
  HttpSession(const HubSettings& settings, const Cancellation& cancellation);

  // Returns a response of any status. Throws HubError if none arrives whole.
  HubResponse Send(const HubRequest& request);

  // Whether any server has answered yet.
  bool answered() const { return answered_; }

 private:
  HubResponse SendOnce(const HubRequest& request, const std::string& url);

  const HubSettings& settings_;
  const Cancellation& cancellation_;
  std::unique_ptr<void, void (*)(void*)> curl_;  // Kept, so that connections are reused.
  bool answered_ = false;
};

// Percent-encodes a path, leaving its slashes.
std::string EncodeUrlPath(std::string_view path);

}  // namespace culet::hub
