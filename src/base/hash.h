// Cryptographic hashes, for downloads and for keys of caches that clients share.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

struct evp_md_ctx_st;

namespace culet {

// A SHA-256 value. SHA-1, which Git uses, fills the first 20 bytes.
using Digest = std::array<uint8_t, 32>;

class Hasher {
 public:
  enum class Kind : uint8_t { kSha256, kSha1 };

  explicit Hasher(Kind kind = Kind::kSha256);

  Hasher& Add(std::string_view bytes);

  // Adds numbers as they lie in memory.
  template <typename T>
    requires std::is_arithmetic_v<T>
  Hasher& Add(std::span<const T> values) {
    return Add(std::string_view(reinterpret_cast<const char*>(values.data()), values.size_bytes()));
  }
  Hasher& Add(const Digest& digest) { return Add(std::span<const uint8_t>(digest)); }
  Hasher& AddNumber(int64_t value) { return Add(std::span<const int64_t>(&value, 1)); }

  // Either ends the hasher's use.
  Digest Finish();
  std::string FinishAsHex();

 private:
  Kind kind_;
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// Lower case, two digits for each byte.
std::string ToHex(std::span<const uint8_t> bytes);

}  // namespace culet
