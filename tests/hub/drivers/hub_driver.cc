// hub_driver NAME [--metadata-only] [--refresh] [--cancel-after BYTES] [--drafter | --its-drafter]
// Prints each progress call as "DONE TOTAL FILE", and then the model's path: with --drafter, NAME
// is one, and with --its-drafter the path is that of the model's usual drafter, or "none".

#include <cstdio>
#include <exception>
#include <filesystem>
#include <limits>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/spelling.h"
#include "hub/hub.h"

namespace {

void Run(int argc, char** argv) {
  uint64_t latest = 0;
  uint64_t cancel_after = std::numeric_limits<uint64_t>::max();
  culet::FetchOptions options;
  std::string_view wanted;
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
    } else if (option == "--drafter" || option == "--its-drafter") {
      wanted = option;
    } else if (option == "--cancel-after" && i + 1 < argc) {
      cancel_after = std::stoull(argv[++i]);
    } else {
      culet::FailWrongCall("unknown option {}", option);
    }
  }
  std::filesystem::path path = wanted == "--drafter" ? culet::FetchDrafter(argv[1], options)
                                                     : culet::FetchModel(argv[1], options);
  if (wanted == "--its-drafter") path = culet::FetchUsualDrafter(path, options).value_or("none");
  fmt::print("{}\n", path.string());
}

}  // namespace

int main(int argc, char** argv) {
  culet::SetSpeller(culet::SpellAsFlag);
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
