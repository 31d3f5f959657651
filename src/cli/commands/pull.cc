#include "base/error.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/run/model_path.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/terminal.h"

namespace culet {

int RunPull(const Arguments& arguments) {
  const std::string name = arguments.model.value_or(std::string(kDefaultModel));
  if (!IsHubName(name)) {
    FailWrongCall("pull takes a name of the form org/name[:QUANT], such as {}, not '{}'",
                  kDefaultModel, name);
  }
  const std::string path = Download(name, {.refresh = true}).string();
  const std::optional<std::filesystem::path> drafter =
      DownloadUsualDrafter(path, {.refresh = true});
  const InterruptScope interrupt;
  const std::optional<std::filesystem::path> projector = DownloadProjector(path);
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
