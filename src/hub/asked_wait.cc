#include "hub/asked_wait.h"

#include <curl/curl.h>

#include <algorithm>
#include <charconv>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>

namespace culet::hub {
namespace {

constexpr int64_t kYearInSeconds = std::chrono::seconds(std::chrono::years(1)).count();

// Leading digits. So that no sum overflows, a year is the most.
std::optional<int64_t> LeadingCount(std::string_view text) {
  if (text.empty() || text.front() < '0' || text.front() > '9') return std::nullopt;
  int64_t count = kYearInSeconds;  // Stays if the digits are too many.
  std::from_chars(text.data(), text.data() + text.size(), count);
  return std::min(count, kYearInSeconds);
}

std::optional<int64_t> QuotaParameter(std::string_view quota, std::string_view start) {
  const size_t at = quota.find(start);
  return at == quota.npos ? std::nullopt : LeadingCount(quota.substr(at + start.size()));
}

// The header lists quotas, each as "api";r=0;t=55: the requests that remain, and the seconds until
// more are granted.
std::optional<std::chrono::seconds> UntilQuotasReturn(std::string header) {
  std::erase_if(header, [](char c) { return c == ' ' || c == '\t'; });
  std::optional<std::chrono::seconds> longest;
  for (std::string_view rest = header; !rest.empty();) {
    const std::string_view quota = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), quota.size() + 1));
    const std::optional<int64_t> reset = QuotaParameter(quota, ";t=");
    if (!reset || QuotaParameter(quota, ";r=") != 0) continue;
    // The time may have been rounded down.
    longest = std::max(longest.value_or(std::chrono::seconds(0)), std::chrono::seconds(*reset + 1));
  }
  return longest;
}

// Seconds, or a date.
std::chrono::seconds RetryAfter(const std::string& header) {
  if (const std::optional<int64_t> count = LeadingCount(header))
    return std::chrono::seconds(*count);
  const std::time_t date = curl_getdate(header.c_str(), nullptr);  // -1 if it is none.
  return std::chrono::seconds(std::clamp<int64_t>(date - std::time(nullptr), 0, kYearInSeconds));
}

}  // namespace

std::chrono::seconds AskedWait(const HubResponse& response) {
  if (response.status == 429) {
    if (const auto wait = UntilQuotasReturn(response.Header("ratelimit"))) return *wait;
  }
  return RetryAfter(response.Header("retry-after"));
}

}  // namespace culet::hub
