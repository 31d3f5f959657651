#include "cli/run/opened_model.h"

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/encoders/media.h"
#include "cli/run/model_path.h"

namespace culet {
namespace {

void ReportSampledErrors(const Checkpoint& checkpoint, Recipe recipe) {
  const std::vector<SampledError> samples = SampleErrors(checkpoint);
  if (samples.empty()) {
    return Warn("--quantize changes nothing: no matrix of {} has rows that 32 divides",
                checkpoint.path.string());
  }
  int exact = 0;
  const SampledError* worst = nullptr;
  for (const SampledError& sample : samples) {
    if (sample.error.exact) {
      ++exact;
    } else if (worst == nullptr || !(sample.error.Relative() <= worst->error.Relative())) {
      worst = &sample;
    }
  }
  std::string findings = fmt::format("{} of {} matrices are exact", exact, samples.size());
  if (worst != nullptr) {
    findings += fmt::format(", and the largest error is {:.3g}%, in {}",
                            100 * worst->error.Relative(), worst->name);
  }
  Notice("quantising to {}: in a sample of their rows, {}", RecipeName(recipe), findings);
}

}  // namespace

Checkpoint OpenToRun(const std::filesystem::path& path, std::optional<Recipe> quantize) {
  Checkpoint checkpoint = OpenCheckpoint(path);
  SetProjectorFetcher(checkpoint, [model = checkpoint.path] { return DownloadProjector(model); });
  if (quantize) {
    Quantise(checkpoint, *quantize);
    ReportSampledErrors(checkpoint, *quantize);
  }
  return checkpoint;
}

Checkpoint OpenToRun(const Arguments& arguments) {
  Checkpoint checkpoint = OpenToRun(ResolveModel(arguments.model), arguments.quantize);
  if (arguments.projector) UseProjector(checkpoint, *arguments.projector);
  return checkpoint;
}

OpenedModel::OpenedModel(Checkpoint opened) {
  if (opened.vocabulary) tokenizer = std::make_shared<const Tokenizer>(*opened.vocabulary);
  opened.vocabulary.reset();  // Tens of megabytes that the tokenizer now holds in its own form.
  checkpoint = std::make_shared<const Checkpoint>(std::move(opened));
}

const Tokenizer& OpenedModel::RequireTokenizer() const {
  if (!tokenizer) {
    Fail(
        "{} has no tokenizer, so it cannot read text; add its tokenizer.json, or give token ids "
        "with --ids",
        checkpoint->path.string());
  }
  return *tokenizer;
}

}  // namespace culet
