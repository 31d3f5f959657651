#include "backend/cpu/profile.h"

#include <gtest/gtest.h>

namespace culet::cpu {
namespace {

TEST(TaskReplay, APhaseLastsAsLongAsItsBusiestCoreAndTheRestIsSerial) {
  const Replay replay = ReplayTasks({{4, 1, 1, 1}, {2}, {1, 1, 1}}, 13, 2);
  EXPECT_DOUBLE_EQ(replay.serial_seconds, 2 + 1);
  EXPECT_DOUBLE_EQ(replay.seconds, 4 + 2 + 3 + 2 * kPhaseSeconds);
}

}  // namespace
}  // namespace culet::cpu
