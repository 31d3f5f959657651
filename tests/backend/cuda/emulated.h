// The emulator, for the tests that steer or watch it.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "backend/device/support.h"

namespace culet {

class OnEmulator : public testing::Test {
 protected:
  void SetUp() override {
    if (!Environment("CULET_TEST_DEVICE").empty()) GTEST_SKIP() << "needs the emulator, not a GPU";
    StandInDevice();
  }

  // Calls of a driver function so far, or "device bytes", "pinned bytes" or "handles".
  static long Count(const char* what) {
    static void* const library = dlopen(std::getenv("CULET_CUDA_DRIVER"), RTLD_NOW);
    return reinterpret_cast<long (*)(const char*)>(dlsym(library, "culet_emulator_count"))(what);
  }
};

// An environment variable, for as long as this exists.
class Setting {
 public:
  Setting(const char* name, const std::string& value) : name_(name) {
    setenv(name, value.c_str(), /*overwrite=*/1);
  }
  ~Setting() { unsetenv(name_); }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;

 private:
  const char* name_;
};

}  // namespace culet
