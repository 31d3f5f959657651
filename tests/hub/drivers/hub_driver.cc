// hub_driver NAME [--metadata-only] [--refresh] [--cancel-after BYTES]
// Prints each progress call as "DONE TOTAL FILE", and then the model's path.

#include <cstdio>
#include <exception>
#include <limits>
#include <string>

#include "base/error.h"
#include "hub/hub.h"

namespace {

void Run(int argc, char** argv) {
  uint64_t latest = 0;
  uint64_t cancel_after = std::numeric_limits<uint64_t>::max();
  culet::FetchOptions options;
  options.progress = [&](std::string_view file, uint64_t done, uint64_t total) {
    latest = done;
    fmt::print("{} {} {}\n", done, total, file);
  };
  options.cancelled = [&] { return latest >= cancel_after; };

  if (argc < 2) culet::FailWrongCall("expected a model's name");
  for (int i = 2; i < argc; ++i) {
    const std::string_view option = argv[i];
    if (option == "--metadata-only") {
      options.metadata_only = true;
    } else if (option == "--refresh") {
      options.refresh = true;
    } else if (option == "--cancel-after" && i + 1 < argc) {
      cancel_after = std::stoull(argv[++i]);
    } else {
      culet::FailWrongCall("unknown option {}", option);
    }
  }
  fmt::print("{}\n", culet::FetchModel(argv[1], options).string());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    Run(argc, argv);
    return 0;
  } catch (const culet::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return error.kind() == culet::ErrorKind::kWrongCall ? 2 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "not a culet::Error: %s\n", error.what());
    return 3;
  }
}
