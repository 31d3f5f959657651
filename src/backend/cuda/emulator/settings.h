// The emulated machine. The environment is read each time, since tests change it as they run.
#pragma once

#include <cstddef>
#include <cstdlib>

namespace culet::cuda::emulator {

inline long long Setting(const char* variable, long long usual) {
  const char* text = std::getenv(variable);
  return text && *text ? std::strtoll(text, nullptr, 10) : usual;
}

inline int Architecture() { return Setting("CULET_EMULATOR_ARCH", 90); }
inline int DeviceCount() { return Setting("CULET_EMULATOR_DEVICES", 1); }
inline size_t DeviceBytes() { return Setting("CULET_EMULATOR_MEMORY", 8LL << 30); }
inline int DriverVersion() { return Setting("CULET_EMULATOR_DRIVER", 13000); }
inline bool MultipliesWrongly() { return Setting("CULET_EMULATOR_WRONG", 0) != 0; }

inline constexpr int kProcessors = 4;
inline constexpr unsigned kMaxBlockThreads = 1024;
inline constexpr unsigned kMaxArgumentBytes = 4 << 10;
inline constexpr unsigned kUsualSharedBytes = 48 << 10;
inline constexpr unsigned kMostSharedBytes = 227 << 10;

// For one block, once cuFuncSetAttribute has asked.
inline unsigned MaxSharedBytes() {
  const int architecture = Architecture();
  if (architecture < 70) return kUsualSharedBytes;
  if (architecture < 75) return 96 << 10;
  if (architecture < 80) return 64 << 10;
  if (architecture == 80 || architecture == 87) return 163 << 10;
  return architecture >= 90 && architecture < 120 ? kMostSharedBytes : 99 << 10;
}

}  // namespace culet::cuda::emulator
