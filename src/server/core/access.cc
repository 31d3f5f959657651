#include "server/core/access.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/format.h"
#include "base/log.h"
#include "server/http/api_error.h"

namespace culet::server {
namespace {

bool IsListed(const std::vector<std::string>& list, std::string_view name) {
  return std::ranges::any_of(list, [&](const auto& item) { return item == "*" || item == name; });
}

// Without the port, the brackets of an IPv6 address, or a final dot.
std::string HostName(std::string_view host) {
  if (host.starts_with('[')) return LowerAscii(host.substr(1, host.find(']') - 1));
  host = host.substr(0, host.find(':'));
  if (host.ends_with('.')) host.remove_suffix(1);
  return LowerAscii(host);
}

bool IsAddress(const std::string& name) {
  in6_addr address = {};
  return inet_pton(AF_INET, name.c_str(), &address) == 1 ||
         inet_pton(AF_INET6, name.c_str(), &address) == 1;
}

bool IsLoopback(std::string_view address) {
  return address == "::1" || address.starts_with("127.") || address.starts_with("::ffff:127.");
}

std::string MachineName() {
  std::array<char, 256> name = {};
  return gethostname(name.data(), name.size() - 1) == 0 ? LowerAscii(name.data()) : "";
}

// Hashes are compared, and all of them, so that the time shows nothing of any key.
bool IsAmong(const std::vector<Digest>& keys, std::string_view given) {
  const Digest digest = Hasher().Add(given).Finish();
  const auto equals = [&](const Digest& key) {
    return CRYPTO_memcmp(key.data(), digest.data(), key.size()) == 0;
  };
  return std::ranges::count_if(keys, equals) > 0 && !given.empty();
}

std::string_view BearerOf(const HttpRequest& head) {
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view authorization = head.Header("authorization");
  const bool is_bearer = LowerAscii(authorization.substr(0, kScheme.size())) == kScheme;
  return is_bearer ? TrimBlanks(authorization.substr(kScheme.size())) : "";
}

}  // namespace

Access::Access(const AccessOptions& options, const std::string& bound_host)
    : hosts_{"localhost", "host.docker.internal", MachineName(), LowerAscii(bound_host)} {
  for (const std::string& key : options.api_keys) keys_.push_back(Hasher().Add(key).Finish());
  for (const std::string& host : options.hosts) hosts_.push_back(HostName(host));
  for (std::string_view origin : options.origins) {
    if (origin.ends_with('/')) origin.remove_suffix(1);
    origins_.push_back(LowerAscii(origin));
  }
}

void Access::CheckBrowser(const HttpRequest& head) const {
  const std::string host = LowerAscii(head.Header("host"));
  const std::string name = HostName(host);
  if (!host.empty() && !IsAddress(name) && !name.ends_with(".localhost") &&
      !IsListed(hosts_, name)) {
    throw ApiError(
        403, fmt::format("the server is not known as '{}'; --allow-host adds that name", name),
        "host_not_allowed");
  }
  const std::string origin = LowerAscii(head.Header("origin"));
  if (!origin.empty() && origin != "http://" + host && origin != "https://" + host &&
      !IsListed(origins_, origin)) {
    throw ApiError(
        403, fmt::format("pages of {} may not call this server; --allow-origin lets them", origin),
        "origin_not_allowed");
  }
}

void Access::CheckKey(const HttpRequest& head) const {
  if (keys_.empty()) return;
  const std::string_view bearer = BearerOf(head);
  const std::string_view plain = head.Header("x-api-key");
  // Anthropic's clients send both if both are set, and one may be meant for a proxy.
  if (IsAmong(keys_, bearer) || IsAmong(keys_, plain)) return;
  throw ApiError(401,
                 fmt::format("the API key is {}; send it as 'Authorization: Bearer KEY'",
                             bearer.empty() && plain.empty() ? "missing" : "wrong"),
                 "invalid_api_key");
}

HttpHeaders Access::CorsHeaders(const HttpRequest& head) const {
  if (origins_.empty()) return {};
  HttpHeaders headers = {{"Vary", "Origin"}};
  const std::string_view origin = head.Header("origin");
  if (origin.empty() || !IsListed(origins_, LowerAscii(origin))) return headers;
  headers.emplace_back("Access-Control-Allow-Origin", origin);
  headers.emplace_back("Access-Control-Expose-Headers",
                       "Retry-After, Culet-Max-Tokens, Culet-Notices");
  if (head.method == "OPTIONS") {
    headers.emplace_back("Access-Control-Allow-Methods", "GET, HEAD, POST");
    headers.emplace_back("Access-Control-Allow-Headers",
                         head.Header("access-control-request-headers"));
    headers.emplace_back("Access-Control-Max-Age", "600");
  }
  return headers;
}

std::string TenantSalt(const HttpRequest& head, std::string_view cache_salt) {
  // Another scheme, such as a proxy's Basic, tells clients apart as well.
  std::string_view first = BearerOf(head);
  if (first.empty()) first = head.Header("authorization");
  // One key is one tenant, in either header or in both.
  std::string_view second = head.Header("x-api-key");
  if (first.empty() || first == second) first = std::exchange(second, {});
  if (first.empty() && cache_salt.empty()) return {};
  Hasher hasher;
  for (const std::string_view part : {first, second, cache_salt}) {
    hasher.AddNumber(std::ssize(part)).Add(part);
  }
  return hasher.FinishAsHex();
}

void WarnIfOpenToOthers(const std::vector<std::string>& addresses, const AccessOptions& options) {
  const auto open = std::ranges::find_if_not(addresses, IsLoopback);
  if (open == addresses.end() || !options.api_keys.empty()) return;
  Warn("listening on {} with no key lets other machines use the model; --api-key restricts that",
       *open);
}

}  // namespace culet::server
