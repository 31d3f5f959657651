#include <cmath>
#include <optional>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/terminal.h"
#include "engine/engine.h"
#include "engine/prompt/transcription.h"
#include "frontend/open_model.h"
#include "text/unicode.h"

namespace culet {
namespace {

std::string Clock(double seconds) {
  const int64_t tenths = std::llround(10 * seconds);
  return fmt::format("{:02}:{:02}:{:02}.{}", tenths / 36000, tenths / 600 % 60, tenths / 10 % 60,
                     tenths % 10);
}

}  // namespace

int RunTranscribe(const Arguments& arguments) {
  const TranscribeArguments& given = arguments.transcribe;
  if (!given.file) FailWrongCall("transcribe needs a recording: culet transcribe FILE");
  const MediaFile file = MediaFile::Open(*given.file);
  const OpenedModel model = OpenModel(arguments.model);
  const PromptBuilder builder(model.checkpoint, model.tokenizer);
  Transcription transcription(
      builder, file,
      {given.language.value_or(""), given.hint.value_or(""), arguments.model.engine.context});
  std::optional<TranscriptionPiece> piece = transcription.Next();  // May refuse the file.
  Engine engine(model.checkpoint, model.tokenizer,
                WithDrafting(arguments.model, *model.checkpoint));

  const InterruptScope interrupt;
  std::string transcript;
  Json segments = Json::array();
  double done = 0;
  for (; piece; piece = transcription.Next()) {
    if (given.max_tokens) piece->request.max_tokens = given.max_tokens;
    piece->request.is_cancelled = [] { return Interrupted() || OutputEnded(); };
    const Reply reply = engine.Run(std::move(piece->request));
    if (reply.finish_reason == FinishReason::kCancelled) {
      Notice("interrupted at {}", Clock(done));
      break;
    }
    const std::string span = fmt::format("{} - {}", Clock(piece->start), Clock(piece->end));
    if (reply.finish_reason != FinishReason::kStop) {
      Warn("the text of {} was cut short ({})", span, FinishReasonName(reply.finish_reason));
    }
    const std::string text(TrimSpace(reply.text));
    done = piece->end;
    if (arguments.json) {
      AppendToTranscript(transcript, text);
      segments.push_back({{"start", piece->start}, {"end", piece->end}, {"text", text}});
    } else if (given.timestamps) {
      Print("[{}] {}\n", span, text);
    } else if (!text.empty()) {
      Print("{}\n", text);
    }
  }
  if (arguments.json) {
    Print("{}\n", DumpJson({{"text", transcript}, {"duration", done}, {"segments", segments}}));
  }
  return Interrupted() ? kExitInterrupted : kExitSuccess;
}

}  // namespace culet
