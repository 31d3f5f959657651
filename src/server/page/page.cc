// Serves the chat page as one document, so that its parts cannot come from different replicas.
#include "server/page/page.h"

#include <openssl/evp.h>

#include <array>
#include <string>
#include <utility>

#include "base/format.h"
#include "server/routes.h"

namespace culet::server {
namespace {

// How a Content-Security-Policy names the one inline text that it allows.
std::string HashSource(std::string_view text) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> hash = {};
  unsigned size = 0;
  EVP_Digest(text.data(), text.size(), hash.data(), &size, EVP_sha256(), nullptr);
  std::array<unsigned char, 2 * hash.size()> base64 = {};
  EVP_EncodeBlock(base64.data(), hash.data(), static_cast<int>(size));
  return fmt::format("'sha256-{}'", reinterpret_cast<const char*>(base64.data()));
}

HttpResponse AssemblePage() {
  std::string html(kPageHtml);
  html.insert(html.find("</script>"), kPageScript);
  html.insert(html.find("</style>"), kPageStyle);
  // Trusted Types with no policy: the script cannot turn a string into markup, even by mistake.
  const std::string policy = fmt::format(
      "default-src 'none'; script-src {}; style-src {}; connect-src 'self'; img-src blob: data:; "
      "media-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
      "require-trusted-types-for 'script'; trusted-types 'none'",
      HashSource(kPageScript), HashSource(kPageStyle));
  return {.content_type = "text/html; charset=utf-8",
          .body = std::move(html),
          .headers = {{"Content-Security-Policy", policy},
                      {"Referrer-Policy", "same-origin"},
                      {"X-DNS-Prefetch-Control", "off"},
                      {"Cache-Control", "no-cache"}}};
}

}  // namespace

void ServePage(const std::shared_ptr<ApiCall>& call) {
  static const HttpResponse kPage = AssemblePage();
  call->Respond(kPage);
}

}  // namespace culet::server
