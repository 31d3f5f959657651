// A PDF in a prompt: for each page its number, its picture and its text.
#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/text_file.h"
#include "engine/prompt/media_part.h"
#include "media/limits.h"
#include "media/page_ranges.h"
#include "media/pdf.h"
#include "text/unicode.h"

namespace culet {
namespace {

constexpr std::string_view kPageWithoutText = "[This page has no text; it may be a scan.]";

std::vector<int> ChoosePages(const std::string& name, const std::string& choice, int count) {
  const std::optional<std::vector<PageRange>> ranges = ParsePageRanges(choice);
  if (!ranges) FailWrongCall("expected {}, found '{:.60}'", kPageRangesForm, choice);
  std::vector<int> numbers = PagesIn(*ranges, count);
  if (numbers.empty()) {
    Fail("{}: the pages {:.60} were asked for, but it ends at page {}", name, choice, count);
  }
  if (std::ranges::any_of(*ranges, [&](PageRange r) { return r.last.value_or(r.first) > count; })) {
    Notice("{}: the pages {:.60} were asked for, but it ends at page {}", name, choice, count);
  }
  return numbers;
}

void CheckPageCount(const std::string& name, int64_t count, bool text_only) {
  const int most = text_only ? kMaxTextPages : kMaxDrawnPages;
  if (count <= most) return;
  const bool text_would_do = !text_only && count <= kMaxTextPages;
  Fail("{}: {} pages are over the limit of {}{}; choose some with {}{}", name, count, most,
       text_only ? "" : " with pictures", Spell("pdf_pages", fmt::format("1-{}", most)),
       text_would_do ? ", or read their text alone with " + Spell("pdf_text_only") : "");
}

// The first line keeps its indent: it may be a table's row that starts with an empty cell.
std::string_view WithoutBlankLinesAround(std::string_view text) {
  const std::string_view trimmed = TrimSpace(text);
  if (trimmed.empty()) return {};
  const size_t start = trimmed.data() - text.data();
  const size_t line = text.rfind('\n', start) + 1;
  return text.substr(line, start - line + trimmed.size());
}

MediaPart TextOfPages(const std::string& name, std::span<const PdfPage> pages) {
  MediaPart part;
  std::vector<int> without_text;
  for (const PdfPage& page : pages) {
    const std::string_view text = WithoutBlankLinesAround(page.text);
    if (text.empty()) without_text.push_back(page.number);
    part.after +=
        fmt::format("Page {}:\n{}\n\n", page.number, text.empty() ? kPageWithoutText : text);
  }
  if (!without_text.empty()) {
    Warn(
        "{}: there is no text on page{} {:.200}; a scan is read only by a model that sees, and "
        "without {}",
        name, without_text.size() > 1 ? "s" : "", WritePageRanges(without_text),
        Spell("pdf_text_only"));
  }
  return part;
}

// Clients attach notes, tables and source code as they do PDFs.
std::optional<std::string> PlainText(const MediaFile& file) {
  if (IsPdf(file) || file.size() > kMaxDocumentTextBytes) return std::nullopt;
  const std::string bytes = file.Read(0, file.size());
  const bool is_wide = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  if (!is_wide && bytes.find('\0') != std::string::npos) return std::nullopt;
  return DecodeText(bytes, file.name());
}

}  // namespace

MediaPart MediaMeasurer::Document(const MediaFile& file, const ContentPart& given,
                                  ProgramWatch watch) const {
  if (const std::optional<std::string> text = PlainText(file))
    return {.after = "\n\n" + *text + "\n\n"};
  const bool text_only = given.text_only.value_or(options_.pdf_text_only);
  const auto pdf = std::make_shared<Pdf>(file, std::move(watch));
  std::vector<int> numbers =
      ChoosePages(file.name(), given.pages.value_or(options_.pdf_pages), pdf->page_count());
  CheckPageCount(file.name(), std::ssize(numbers), text_only);
  const std::vector<PdfPage> pages = pdf->Read(numbers);
  MediaPart part = text_only ? TextOfPages(file.name(), pages) : MediaPart();
  part.pages = static_cast<int>(pages.size());
  part.has_text =
      std::ranges::any_of(pages, [](const PdfPage& page) { return !TrimSpace(page.text).empty(); });
  if (text_only) return part;

  std::vector<Size> sizes;
  for (const PdfPage& page : pages) {
    Fit fit;
    try {
      fit = FitPicture(file, page.size, given.detail, MediaKind::kImage);
    } catch (const Error& error) {
      if (!part.has_text) throw;
      Fail("{}; {} reads its text alone", error.what(), Spell("pdf_text_only"));
    }
    sizes.push_back(fit.size);
    part.decoded_bytes += 3 * fit.size.pixels();
    part.decoder_bytes = std::max(part.decoder_bytes, Pdf::DrawingBytes(fit.size));
    part.blocks.push_back(
        {fmt::format("{}Page {}:\n", part.after, page.number), MediaKind::kImage, fit.tokens});
    const std::string_view text = WithoutBlankLinesAround(page.text);
    part.after = fmt::format("{}{}\n\n", text.empty() ? "" : "\n", text);
  }
  part.decode = [pdf, numbers = std::move(numbers), sizes](size_t index, MediaBlock& block) {
    block.input = MakeImageInput(block.kind, pdf->Draw(numbers[index], sizes[index]), block.tokens);
  };
  return part;
}

}  // namespace culet
