#include "base/machine.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <string>
#include <thread>

namespace culet {
namespace {

namespace fs = std::filesystem;

class Cgroups : public testing::Test {
 protected:
  ~Cgroups() override { fs::remove_all(root_); }

  void Write(const fs::path& name, const std::string& text) {
    fs::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text;
  }

  const fs::path root_ = fs::path(testing::TempDir()) / ("cgroups" + std::to_string(getpid()));
};

TEST_F(Cgroups, Version2TakesTheTightestAncestorAndCountsOnlyUnreclaimableUse) {
  Write("proc/self/cgroup", "0::/outer/inner\n");
  Write("sys/fs/cgroup/outer/inner/memory.max", "max\n");
  Write("sys/fs/cgroup/outer/inner/cpu.max", "250000 100000\n");
  Write("sys/fs/cgroup/outer/memory.max", "8000\n");
  Write("sys/fs/cgroup/outer/memory.stat", "file 5000\nanon 1000\n");
  Write("sys/fs/cgroup/outer/cpu.max", "max 100000\n");
  const CgroupLimits limits = ReadCgroupLimits(root_);
  EXPECT_EQ(limits.free_memory, 7000);
  EXPECT_EQ(limits.cpus, 2.5);
}

TEST_F(Cgroups, Version1InAContainerThatSeesItsGroupAsTheRoot) {
  Write("proc/self/cgroup", "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  const CgroupLimits limits = ReadCgroupLimits(root_);
  EXPECT_EQ(limits.free_memory, 4096);
  EXPECT_EQ(limits.cpus, 3);
}

TEST_F(Cgroups, UnlimitedIsNoLimit) {
  Write("proc/self/cgroup", "4:memory:/\n3:cpu:/\n");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  const CgroupLimits limits = ReadCgroupLimits(root_);
  EXPECT_FALSE(limits.free_memory);
  EXPECT_FALSE(limits.cpus);
}

TEST(Machine, DefaultThreadsAreWithinTheLogicalCpus) {
  EXPECT_GE(DefaultThreadCount(), 1);
  EXPECT_LE(DefaultThreadCount(), static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace
}  // namespace culet
