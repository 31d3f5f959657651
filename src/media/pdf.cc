#include "media/pdf.h"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/memory.h"
#include "media/byte_reader.h"
#include "media/limits.h"
#include "media/resize.h"

namespace culet {
namespace {

constexpr int64_t kMaxOutputBytes = int64_t{128} << 20;
constexpr int kMaxDrawnSide = 4096;

// Readers allow junk before the first mark and after the last.
const MediaFile* Checked(const MediaFile& file) {
  constexpr int64_t kMarginBytes = 4096;
  if (file.Read(0, kMarginBytes).find("%PDF-") == std::string::npos) {
    Fail("{}: expected a PDF, found something else", file.name());
  }
  if (file.size() > kMaxDocumentBytes) {
    Fail("{}: the document takes {}, over the limit of {}; split it", file.name(),
         HumanBytes(file.size()), HumanBytes(kMaxDocumentBytes));
  }
  const std::string end = file.Read(std::max<int64_t>(file.size() - kMarginBytes, 0), kMarginBytes);
  if (end.find("%%EOF") == std::string::npos) FailTruncated(file);
  return &file;
}

std::string_view LastLine(std::string_view text) {
  text = text.substr(0, text.find_last_not_of('\n') + 1);
  return text.substr(text.rfind('\n') + 1);
}

int Hundredths(double points) { return static_cast<int>(std::clamp(100 * points + 0.5, 1.0, 1e9)); }

}  // namespace

Pdf::Pdf(const MediaFile& file) : name_(file.name()), runner_(*Checked(file)) {
  ReadSizes();
  ReadText();
}

std::string Pdf::Run(std::vector<std::string> words) {
  using Ending = ProgramResult::Ending;
  const std::string program = words[0];
  ProgramResult result =
      runner_.Run(std::move(words), std::chrono::seconds(kMaxPopplerSeconds), kMaxOutputBytes);
  switch (result.ending) {
    case Ending::kSucceeded:
      WarnOnce(result.errors);
      return std::move(result.output);
    case Ending::kNotInstalled:
      Fail(
          "{}: reading a PDF needs poppler's {}; install it with 'apt-get install poppler-utils' "
          "or 'brew install poppler'",
          name_, program);
    case Ending::kTooSlow:
      Fail("{}: {} took more than the limit of {} s", name_, program, kMaxPopplerSeconds);
    case Ending::kTooMuchOutput:
      Fail("{}: {} wrote more than the limit of {}", name_, program, HumanBytes(kMaxOutputBytes));
    case Ending::kFailed:
      break;
  }
  Fail("{}: {} cannot read the document: {:.200}", name_, program,
       result.errors.empty() ? "it crashed" : LastLine(result.errors));
}

// Poppler leaves out what it cannot read, and still succeeds. Its warnings lose nothing.
void Pdf::WarnOnce(const std::string& errors) {
  const size_t start = errors.find("Syntax Error");
  if (start == std::string::npos || std::exchange(warned_, true)) return;
  if (errors.find("Missing language pack") != std::string::npos) {
    return Warn("{}: its Chinese, Japanese or Korean text is left out; install poppler-data",
                name_);
  }
  Warn("{}: parts of it may be missing, since poppler reports: {:.200}", name_,
       errors.substr(start, errors.find('\n', start) - start));
}

// "Pages: 2", then "Page 1 size: 612 x 792 pts" and "Page 1 rot: 90" for each. The document's own
// title comes earlier, so whatever that spells, the last "Pages:" is the true one.
void Pdf::ReadSizes() {
  const std::string report =
      "\n" + Run({"pdfinfo", "-f", "1", "-l", std::to_string(kMaxDocumentPages), "-"});
  std::istringstream words(report.substr(std::min(report.rfind("\nPages:"), report.size())));
  words.imbue(std::locale::classic());
  std::string word;
  int count = 0;
  words >> word >> count;
  if (count > kMaxDocumentPages) {
    Fail("{}: the document has {} pages, over the limit of {}; split it", name_, count,
         kMaxDocumentPages);
  }
  for (std::string previous; words >> word; previous = word) {
    double width = 0;
    double height = 0;
    if (word == "size:" && previous != "File" && words >> width >> word >> height) {
      pages_.push_back({{Hundredths(width), Hundredths(height)}});
    } else if (int turn = 0;
               word == "rot:" && words >> turn && turn % 180 != 0 && !pages_.empty()) {
      std::swap(pages_.back().size.width, pages_.back().size.height);
    }
  }
  if (count == 0 || std::ssize(pages_) != count) {
    Fail("{}: the document is damaged: {} of its {} pages have a size", name_, pages_.size(),
         count);
  }
}

// A form feed ends each page.
void Pdf::ReadText() {
  size_t page = 0;
  for (const char c : Run({"pdftotext", "-enc", "UTF-8", "-eol", "unix", "-", "-"})) {
    if (c != '\f') pages_[page].text += c;
    if (c == '\f' && page + 1 < pages_.size()) ++page;
  }
}

// Drawn at twice the size, since poppler's thin lines and scaled scans are coarse.
Image Pdf::Draw(int page, Size size) {
  const std::string number = std::to_string(page + 1);
  const int side = std::min(2 * std::max(size.width, size.height), kMaxDrawnSide);
  const std::string ppm = Run(
      {"pdftoppm", "-f", number, "-l", number, "-cropbox", "-scale-to", std::to_string(side), "-"});
  std::istringstream header(ppm.substr(0, 64));
  std::string magic;
  Size drawn;
  int levels = 0;
  header >> magic >> drawn.width >> drawn.height >> levels;
  const int64_t start = static_cast<int64_t>(header.tellg()) + 1;
  if (!header || magic != "P6" || levels != 255 || std::min(drawn.width, drawn.height) <= 0 ||
      (std::ssize(ppm) - start) / 3 != drawn.pixels()) {
    Fail("{}: pdftoppm drew no picture of page {}", name_, number);
  }
  return Resize({drawn.width, drawn.height, {ppm.begin() + start, ppm.end()}}, size);
}

}  // namespace culet
