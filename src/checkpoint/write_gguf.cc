#include "checkpoint/write_gguf.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <system_error>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/output_file.h"
#include "checkpoint/gguf_format.h"
#include "checkpoint/gguf_keys.h"
#include "checkpoint/tensor_table.h"

namespace culet {
namespace {

// A batch of weights is made in parallel tasks, written, and then dropped from memory.
constexpr int64_t kBatchWeights = 1 << 23;
constexpr int64_t kTaskWeights = 1 << 15;

struct PlannedTensor {
  std::string name;
  Shape shape;
  std::vector<Tensor> parts;                         // One, or one for each expert.
  std::shared_ptr<const std::vector<float>> vector;  // What a vector's part views.
};

PlannedTensor PlanVector(std::string name, std::vector<float> values) {
  const auto held = std::make_shared<const std::vector<float>>(std::move(values));
  const Tensor view = {Format::kF32, 1, std::ssize(*held), std::as_bytes(std::span(*held)).data()};
  return {std::move(name), {view.cols}, {view}, held};
}

PlannedTensor Plan(const Checkpoint& checkpoint, const TensorSpec& spec) {
  if (spec.IsVector()) {
    return PlanVector(spec.gguf_name, spec.role == TensorRole::kGain
                                          ? checkpoint.NormGain(spec.name)
                                          : checkpoint.Vector(spec.name));
  }
  const ModelConfig& config = checkpoint.config;
  // Readers refuse a per-layer table with rows that no token has.
  const int64_t rows = spec.role == TensorRole::kTable ? config.vocab_size : spec.rows;
  PlannedTensor planned = {spec.gguf_name, {rows, spec.cols}};
  if (spec.role == TensorRole::kExperts)
    planned.shape.insert(planned.shape.begin(), config.experts);
  for (const std::string& name : spec.PartNames(config)) {
    planned.parts.push_back(checkpoint.Get(name).Rows(0, rows));
  }
  return planned;
}

std::vector<PlannedTensor> PlanTensors(const Checkpoint& checkpoint) {
  std::vector<PlannedTensor> tensors;
  if (checkpoint.config.family == Family::kGemma4) {
    tensors.push_back(PlanVector("rope_freqs.weight", RopeDivisors(checkpoint.config)));
  }
  for (const TensorSpec& spec : ExpectedTensors(checkpoint.config)) {
    if (!spec.optional || checkpoint.Has(spec.name)) tensors.push_back(Plan(checkpoint, spec));
  }
  return tensors;
}

// llama.cpp's number for a file whose matrices are mostly of this format.
uint32_t FileType(Format format) {
  switch (format) {
    case Format::kF16:
      return 1;
    case Format::kQ4_0:
      return 2;
    case Format::kQ8_0:
      return 7;
    case Format::kBf16:
      return 32;
    default:
      return 0;
  }
}

GgufHeader MakeHeader(const Checkpoint& checkpoint, const std::vector<PlannedTensor>& tensors) {
  GgufHeader header;
  AddModelKeys(checkpoint, header);
  header.AddU32("general.file_type", FileType(checkpoint.Get("layers.0.mlp.up_proj").format));
  header.AddU32("general.quantization_version", 2);
  AddTextKeys(checkpoint, header);
  for (const PlannedTensor& tensor : tensors) {
    header.AddTensor(tensor.name, tensor.parts.front().format, tensor.shape);
  }
  return header;
}

void RefuseToReplaceSource(const Checkpoint& checkpoint, const std::filesystem::path& path) {
  for (const std::filesystem::path& source : checkpoint.weight_files) {
    std::error_code ignored;
    if (std::filesystem::equivalent(source, path, ignored)) {
      FailWrongCall(
          "the output {} is a file of the model that is being converted; choose another name",
          path.string());
    }
  }
}

class TensorWriter {
 public:
  TensorWriter(OutputFile& file, uint64_t total_bytes, ThreadPool& pool,
               const WriteProgress& progress)
      : file_(file), total_bytes_(total_bytes), pool_(pool), progress_(progress) {}

  WrittenTensor Write(const PlannedTensor& tensor) {
    WrittenTensor written = {tensor.name, tensor.parts.front().format, tensor.shape.size() == 1};
    for (const Tensor& part : tensor.parts) {
      const int64_t batch_rows = DivideUp(kBatchWeights, part.cols);
      for (int64_t first = 0; first < part.rows; first += batch_rows) {
        WriteBatch(part.Rows(first, std::min(batch_rows, part.rows - first)), written);
      }
      part.DropPages();  // Reading one batch brings back some of the last.
    }
    const std::byte zeros[gguf_format::kDefaultAlignment] = {};
    file_.Write({zeros, RoundUp(written.bytes, sizeof zeros) - written.bytes});
    return written;
  }

 private:
  void WriteBatch(const Tensor& batch, WrittenTensor& written) {
    progress_(file_.written(), total_bytes_);
    const size_t bytes = batch.TotalBytes();
    if (batch.stored_as) {
      if (!written.error) written.error = QuantisationError{};
      *written.error += QuantiseBatch(batch);
      if (!std::isfinite(written.error->Relative())) {
        Fail(
            "tensor {} has weights that are not finite, or too large for {}; the checkpoint may be "
            "damaged: download it again",
            written.name, FormatName(batch));
      }
    }
    file_.Write({batch.stored_as ? blocks_.data() : batch.data, bytes});
    written.bytes += bytes;
    batch.DropPages();
  }

  QuantisationError QuantiseBatch(const Tensor& batch) {
    blocks_.resize(batch.TotalBytes());
    const size_t row_bytes = blocks_.size() / batch.rows;
    const int64_t task_rows = DivideUp(kTaskWeights, batch.cols);
    std::vector<QuantisationError> errors(DivideUp(batch.rows, task_rows));
    pool_.Run(static_cast<int>(errors.size()), [&](int task, int) {
      const int64_t first = task * task_rows;
      errors[task] = QuantiseAndMeasure(batch.Rows(first, std::min(task_rows, batch.rows - first)),
                                        blocks_.data() + first * row_bytes);
    });
    QuantisationError total;
    for (const QuantisationError& error : errors) total += error;
    return total;
  }

  OutputFile& file_;
  uint64_t total_bytes_;
  ThreadPool& pool_;
  const WriteProgress& progress_;
  std::vector<std::byte> blocks_;
};

}  // namespace

std::vector<WrittenTensor> WriteGguf(const Checkpoint& checkpoint,
                                     const std::filesystem::path& path, ThreadPool& pool,
                                     const WriteProgress& progress) {
  RefuseToReplaceSource(checkpoint, path);
  const std::vector<PlannedTensor> tensors = PlanTensors(checkpoint);
  const GgufHeader header = MakeHeader(checkpoint, tensors);
  const std::string header_bytes = header.Bytes();
  const uint64_t total_bytes = header_bytes.size() + header.data_bytes();

  OutputFile file(path, total_bytes);
  file.Write(std::as_bytes(std::span(header_bytes)));
  TensorWriter writer(file, total_bytes, pool, progress);
  std::vector<WrittenTensor> written;
  written.reserve(tensors.size());
  for (const PlannedTensor& tensor : tensors) written.push_back(writer.Write(tensor));
  progress(total_bytes, total_bytes);
  file.Finish();
  return written;
}

}  // namespace culet
