// Who may call: the API key, the origins of web pages, and the names by which the server is known.
#pragma once

#include <string>
#include <vector>

#include "base/hash.h"
#include "server/http/http.h"
#include "server/options.h"

namespace culet::server {

class Access {
 public:
  // `bound_host` is what the server listens on.
  Access(const AccessOptions& options, const std::string& bound_host);

  // These throw ApiError. The first stops web pages: by their origin, and by the Host header, which
  // names the page's own site if that site has pointed its name at this machine.
  void CheckBrowser(const HttpRequest& head) const;
  void CheckKey(const HttpRequest& head) const;

  // Those that let an allowed page read the answer, or send what its preflight asks to.
  HttpHeaders CorsHeaders(const HttpRequest& head) const;

 private:
  std::vector<Digest> keys_;
  std::vector<std::string> origins_;
  std::vector<std::string> hosts_;
};

// The salt under which a request is cached: the one that it gave, mixed with the keys that it
// presents, whether or not the server asks for any. It is a hash, and so gives no key away.
std::string TenantSalt(const HttpRequest& head, std::string_view cache_salt);

// Warns if there is no key, and one of the addresses that are listened on is not loopback.
void WarnIfOpenToOthers(const std::vector<std::string>& addresses, const AccessOptions& options);

}  // namespace culet::server
