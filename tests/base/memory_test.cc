#include "base/memory.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace culet {
namespace {

#ifdef __linux__
TEST(Region, WhatWasDiscardedComesBackOnlyAsItIsTouched) {
  constexpr size_t kBytes = size_t{8} << 20;
  Region region(kBytes);
  std::memset(region.data(), 1, kBytes);
  region.Discard(0, kBytes);
  region.data()[kBytes / 2] = std::byte{1};

  std::vector<unsigned char> pages(kBytes / sysconf(_SC_PAGESIZE));
  ASSERT_EQ(mincore(region.data(), kBytes, pages.data()), 0);
  EXPECT_EQ(std::ranges::count_if(pages, [](unsigned char page) { return (page & 1) != 0; }), 1);
}
#endif

}  // namespace
}  // namespace culet
