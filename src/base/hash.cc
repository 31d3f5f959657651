#include "base/hash.h"

#include <openssl/evp.h>

#include "base/error.h"

namespace culet {
namespace {

constexpr size_t kSha1Bytes = 20;

void Check(bool succeeded) {
  if (!succeeded) Fail("OpenSSL could not compute a hash");
}

}  // namespace

Hasher::Hasher(Kind kind) : kind_(kind), context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const EVP_MD* function = kind == Kind::kSha1 ? EVP_sha1() : EVP_sha256();
  Check(context_ != nullptr && EVP_DigestInit_ex(context_.get(), function, nullptr) == 1);
}

Hasher& Hasher::Add(std::string_view bytes) {
  Check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
  return *this;
}

Digest Hasher::Finish() {
  Digest digest{};
  Check(EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr) == 1);
  return digest;
}

std::string Hasher::FinishAsHex() {
  const Digest digest = Finish();
  return ToHex(std::span(digest).first(kind_ == Kind::kSha1 ? kSha1Bytes : digest.size()));
}

std::string ToHex(std::span<const uint8_t> bytes) {
  std::string hex;
  for (const uint8_t byte : bytes) hex += fmt::format("{:02x}", byte);
  return hex;
}

}  // namespace culet
