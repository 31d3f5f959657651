#include "server/core/access.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/log.h"

namespace culet::server {
namespace {

// The addresses are only text here: nothing is bound.
std::string WarningFor(const std::vector<std::string>& addresses,
                       const std::vector<std::string>& keys = {}) {
  std::string warning;
  const LogCapture capture([&](LogLevel level, std::string_view message) {
    EXPECT_EQ(level, LogLevel::kWarning);
    warning += message;
  });
  WarnIfOpenToOthers(addresses, {.api_keys = keys});
  return warning;
}

TEST(Access, ListeningBeyondLoopbackWithoutAKeyGivesAWarning) {
  for (const std::string address : {"0.0.0.0", "::", "192.0.2.1", "128.0.0.1", "2001:db8::1",
                                    "fe80::1%lo", "::ffff:192.0.2.1"}) {
    const std::string warning = WarningFor({"127.0.0.1", address});
    EXPECT_NE(warning.find(address), std::string::npos) << address;
    EXPECT_NE(warning.find("--api-key"), std::string::npos) << address;
    EXPECT_EQ(WarningFor({address}, {"key"}), "");
  }
  EXPECT_EQ(WarningFor({"127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1"}), "");
}

}  // namespace
}  // namespace culet::server
