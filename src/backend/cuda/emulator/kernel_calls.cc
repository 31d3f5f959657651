// The exported functions for modules and launches. The PTX is searched, and never run.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>

#include "backend/cuda/emulator/driver.h"

namespace culet::cuda::emulator {
namespace {

// The number that follows `directive`, without its point: 78 for ".version 7.8". 0 if none does.
int NumberAfter(const char* ptx, std::string_view directive) {
  const size_t at = std::string_view(ptx).find(directive);
  if (at == std::string_view::npos) return 0;
  char* rest = nullptr;
  const int number = std::strtol(ptx + at + directive.size(), &rest, 10);
  return *rest == '.' ? 10 * number + std::strtol(rest + 1, nullptr, 10) : number;
}

// CUDA 11.8 brought PTX 7.8, 12.0 brought 8.0, and 13.0 brought 9.0.
int NewestPtxVersion() { return (DriverVersion() / 1000 - 4) * 10 + DriverVersion() % 1000 / 10; }

bool HasInstruction(std::string_view ptx, std::string_view name) {
  for (size_t at = ptx.find(name); at != ptx.npos; at = ptx.find(name, at + 1)) {
    const size_t line = ptx.rfind('\n', at) + 1;
    if (ptx.substr(line, at - line).find("//") == ptx.npos) return true;
  }
  return false;
}

void WriteErrorLog(std::span<const int> options, void** values, const std::string& text) {
  const auto log = std::ranges::find(options, api::kJitErrorLog);
  const auto bytes = std::ranges::find(options, api::kJitErrorLogBytes);
  if (log == options.end() || bytes == options.end()) return;
  std::snprintf(static_cast<char*>(values[log - options.begin()]),
                reinterpret_cast<uintptr_t>(values[bytes - options.begin()]), "%s", text.c_str());
}

EmulatedModule ReadModule(const char* ptx, std::span<const int> options, void** values) {
  const int version = NumberAfter(ptx, ".version "), target = NumberAfter(ptx, ".target sm_");
  Require(target > 0, kInvalidImage, "the image is not PTX with a .target");
  if (version > NewestPtxVersion()) {
    WriteErrorLog(options, values, "the PTX is newer than the driver");
    throw CallError{api::kUnsupportedPtx};
  }
  if (target > Architecture()) {
    WriteErrorLog(options, values, "sm_" + std::to_string(target) + " is above the device's");
    throw CallError{kInvalidPtx};
  }
  EmulatedModule module = {.can_wait = HasInstruction(ptx, "griddepcontrol.wait")};
  if (module.can_wait && (target < 90 || version < 78)) {
    WriteErrorLog(options, values, "griddepcontrol needs sm_90 and PTX 7.8");
    throw CallError{kInvalidPtx};
  }
  constexpr std::string_view kEntry = ".entry ";
  const std::string_view text = ptx;
  for (size_t at = text.find(kEntry); at != text.npos; at = text.find(kEntry, at)) {
    at += kEntry.size();
    module.entries.emplace(text.substr(at, text.find('(', at) - at), nullptr);
  }
  return module;
}

bool MayStartEarly(const api::LaunchConfig& config, const EmulatedFunction& function) {
  bool early = false;
  for (const auto& attribute : std::span(config.attributes, config.attribute_count)) {
    Require(attribute.id == api::kMayStartEarly, kInvalidValue, "that attribute is not emulated");
    early = attribute.value[0] != 0;
  }
  Require(!early || Architecture() >= 90, kNotSupported, "an early start needs sm_90");
  Require(!early || function.can_wait, kNotSupported,
          "an early start would race, since the module has no griddepcontrol.wait");
  return early;
}

KernelRun CheckedLaunch(const api::LaunchConfig& config, const EmulatedFunction& function,
                        void** arguments) {
  const Kernel& kernel = *function.kernel;
  const auto require = [&](bool holds, const char* what, unsigned value) {
    if (holds) return;
    throw CallError{kInvalidValue, std::string("kernel ") + kernel.name + " cannot have " +
                                       std::to_string(value) + " " + what};
  };
  const auto [x, y, z] = config.grid;
  const unsigned threads = config.block[0];
  require(x >= 1 && x <= INT32_MAX, "blocks along x", x);
  require(y >= 1 && y <= UINT16_MAX, "blocks along y", y);
  require(threads >= 1 && threads <= std::min(kMaxBlockThreads, kernel.max_threads), "threads",
          threads);
  require(config.shared_bytes <= function.max_shared_bytes, "bytes of shared memory",
          config.shared_bytes);
  require(kernel.argument_bytes <= kMaxArgumentBytes, "bytes of arguments", kernel.argument_bytes);
  // A GPU would take these, but kernels/hardware.h rules them out.
  require(z == 1, "blocks along z", z);
  require(threads % kLanes == 0, "threads", threads);
  require(config.block[1] == 1, "threads along y", config.block[1]);
  require(config.block[2] == 1, "threads along z", config.block[2]);

  const char* const bytes = &Required(static_cast<const char*>(Required(arguments)));
  return {.kernel = &kernel,
          .grid_x = x,
          .grid_y = y,
          .threads = threads,
          .shared_bytes = config.shared_bytes,
          .may_start_early = MayStartEarly(config, function),
          .multiplies_wrongly = MultipliesWrongly(),
          .arguments = {bytes, bytes + kernel.argument_bytes}};
}

}  // namespace

CULET_EXPORT api::Result cuModuleLoadDataEx(api::CuModule* module, const void* image,
                                            unsigned option_count, int* options, void** values) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    context.RequireNoCapture();
    api::CuModule& result = Required(module);
    Require(option_count == 0 || (options && values), kInvalidValue, "the options are null");
    const char* const ptx = &Required(static_cast<const char*>(image));
    result = context.modules.Add(ReadModule(ptx, {options, option_count}, values));
  });
}

CULET_EXPORT api::Result cuModuleUnload(api::CuModule module) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    context.RequireNoCapture();
    context.RunAll();
    for (const auto& [name, function] : context.modules[module].entries) {
      if (function) context.functions.Remove(function);
    }
    context.modules.Remove(module);
  });
}

CULET_EXPORT api::Result cuModuleGetFunction(api::CuFunction* function, api::CuModule module,
                                             const char* name) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    auto& [entries, can_wait] = context.modules[module];
    const auto entry = entries.find(&Required(name));
    Require(entry != entries.end(), kNotFound);
    const Kernel* kernel = FindKernel(name);
    if (!kernel) throw CallError{kNotFound, std::string(name) + " is not built into the emulator"};
    if (!entry->second) entry->second = context.functions.Add({kernel, can_wait});
    Required(function) = entry->second;
  });
}

CULET_EXPORT api::Result cuFuncSetAttribute(api::CuFunction function, int attribute, int value) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    Require(attribute == api::kMaxDynamicSharedBytes, kInvalidValue,
            "that attribute is not emulated");
    Require(static_cast<unsigned>(value) <= MaxSharedBytes(), kInvalidValue,
            "this architecture has less shared memory");
    context.functions[function].max_shared_bytes = value;
  });
}

CULET_EXPORT api::Result cuLaunchKernelEx(const api::LaunchConfig* config, api::CuFunction function,
                                          void** arguments, void** extra) {
  return CallInContext(__func__, [&](EmulatedContext& context) {
    EmulatedStream& stream = context.StreamOf(Required(config).stream);
    try {
      Require(!extra, kInvalidValue, "extra options are not emulated");
      Submit(stream, MakeWork(CheckedLaunch(*config, context.functions[function], arguments)));
    } catch (const CallError&) {
      if (stream.capture) stream.capture->is_invalid = true;
      throw;
    }
  });
}

}  // namespace culet::cuda::emulator
