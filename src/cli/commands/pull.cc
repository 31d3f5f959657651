#include "base/error.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/run/downloads.h"
#include "cli/terminal/terminal.h"

namespace culet {

int RunPull(const Arguments& arguments) {
  const std::string name = arguments.model.name.value_or(std::string(kDefaultModel));
  if (!IsHubName(name)) {
    FailWrongCall("pull takes a name of the form org/name[:QUANT], such as {}, not '{}'",
                  kDefaultModel, name);
  }
  const auto watched = [](bool refresh) {
    FetchOptions options = WatchDownload(/*deferred=*/false);
    options.refresh = refresh;
    return options;
  };
  const std::string path = FetchModel(name, watched(true)).string();
  const std::optional<std::filesystem::path> drafter = FetchUsualDrafter(path, watched(true));
  const std::optional<std::filesystem::path> projector = FetchProjector(path, watched(false));
  if (arguments.json) {
    Print("{}\n", DumpJson({{"model", name},
                            {"path", path},
                            {"projector", projector ? Json(projector->string()) : Json()},
                            {"drafter", drafter ? Json(drafter->string()) : Json()}}));
  } else {
    Print("{}\n", path);
  }
  return kExitSuccess;
}

}  // namespace culet
