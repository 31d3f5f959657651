#include "base/mapped_copy.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <vector>

#include "base/error.h"

namespace culet {
namespace {

namespace fs = std::filesystem;

class MappedCopies : public testing::Test {
 protected:
  ~MappedCopies() override { fs::remove_all(folder_); }

  const fs::path folder_ = fs::path(testing::TempDir()) / ("copies" + std::to_string(getpid()));
  const std::vector<std::byte> data_ = std::vector(1000, std::byte{7});
};

TEST_F(MappedCopies, OpenOnlyUnderTheirOwnDescriptionAndWhole) {
  const MappedCopy copy(folder_, "version 1");
  EXPECT_EQ(copy.Open(1000), nullptr);
  ASSERT_TRUE(copy.Save(data_));
  EXPECT_EQ(copy.Open(1000)->bytes()[999], std::byte{7});
  EXPECT_EQ(copy.Open(999), nullptr);

  const MappedCopy other(folder_, "version 2");
  fs::copy_file(copy.path(), other.path());
  EXPECT_EQ(other.Open(1000), nullptr);
  fs::resize_file(copy.path(), 500);
  EXPECT_EQ(copy.Open(1000), nullptr);
}

TEST_F(MappedCopies, TheLeastRecentlyUsedGoesAndOtherFilesStay) {
  const MappedCopy a(folder_, "a", 2500);
  const MappedCopy b(folder_, "b", 2500);
  const MappedCopy c(folder_, "c", 2500);
  int hours_ago = 3;
  for (const MappedCopy* copy : {&a, &b}) {
    copy->Save(data_);
    fs::last_write_time(copy->path(),
                        fs::file_time_type::clock::now() - std::chrono::hours(hours_ago--));
  }
  std::ofstream(folder_ / "notes.txt") << std::string(5000, 'x');
  a.Open(1000);
  c.Save(data_);
  EXPECT_TRUE(fs::exists(a.path()) && fs::exists(c.path()) && fs::exists(folder_ / "notes.txt"));
  EXPECT_FALSE(fs::exists(b.path()));
  EXPECT_FALSE(MappedCopy(folder_, "too large", 900).Save(data_));
}

TEST_F(MappedCopies, AFolderThatCannotBeMadeIsAnError) {
  std::ofstream(folder_) << "a file";
  EXPECT_THROW(MappedCopy(folder_ / "inside", "a").Save(data_), Error);
}

TEST_F(MappedCopies, ReplacingAFileChangesItsIdentity) {
  const MappedCopy copy(folder_, "a");
  copy.Save(data_);
  const MappedFile first(copy.path());
  EXPECT_EQ(MappedFile(copy.path()).identity(), first.identity());
  copy.Save(data_);
  EXPECT_NE(MappedFile(copy.path()).identity(), first.identity());
}

}  // namespace
}  // namespace culet
