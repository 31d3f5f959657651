#include "media/pdf.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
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
constexpr int64_t kMarginBytes = 4096;

const MediaFile* Checked(const MediaFile& file) {
  if (!IsPdf(file))
    Fail("{}: expected a PDF, found something else; save it as a PDF, or as plain text",
         file.name());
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

// Given "-", poppler reads the whole document into memory.
const char* StandardInput() {
  std::error_code error;
  return std::filesystem::is_directory("/dev/fd", error) ? "/dev/fd/0" : "-";
}

// From its count of pages on. The document's own title comes earlier, so whatever that spells, the
// last "Pages:" is the true one.
std::istringstream WordsAboutPages(const std::string& report) {
  const size_t start = ("\n" + report).rfind("\nPages:");
  std::istringstream words(report.substr(std::min(start, report.size())));
  words.imbue(std::locale::classic());
  return words;
}

// Whether a page's layout sets sentences side by side. A table's cells are shorter.
bool HasColumnsOfProse(const std::string& text) {
  constexpr int kWordsOfProse = 6;
  constexpr int kFewestLines = 8;
  int lines = 0;
  int split_lines = 0;
  std::istringstream all(text);
  for (std::string line; std::getline(all, line);) {
    int runs = 0;  // Of that many words with single spaces between them.
    int words = 0;
    for (size_t end = 0, start = 0; (start = line.find_first_not_of(' ', end)) < line.size();) {
      words = start > end + 1 ? 1 : words + 1;
      runs += words == kWordsOfProse ? 1 : 0;
      end = std::min(line.find(' ', start), line.size());
    }
    lines += words > 0 ? 1 : 0;
    split_lines += runs > 1 ? 1 : 0;
  }
  return split_lines >= kFewestLines && 3 * split_lines >= lines;
}

// Twice the size, since poppler's thin lines and scaled scans are coarse.
int DrawnSide(Size size) { return std::min(2 * std::max(size.width, size.height), kMaxDrawnSide); }

}  // namespace

bool IsPdf(const MediaFile& file) {
  return file.Read(0, kMarginBytes).find("%PDF-") != std::string::npos;
}

struct Pdf::Outline {
  using Box = std::array<double, 4>;  // Left, bottom, right, top, in points and before any turn.

  Box paper{};
  Box shown{};
  int quarter_turns = 0;  // Clockwise, from 0 to 3.

  bool operator==(const Outline&) const = default;

  // As a viewer shows the page: from the paper's top left corner, x, y, width and height.
  Box Window() const {
    const Box margins = {shown[0] - paper[0], shown[1] - paper[1], paper[2] - shown[2],
                         paper[3] - shown[3]};
    const int across = quarter_turns % 2;
    return {margins[quarter_turns], margins[(quarter_turns + 3) % 4],
            shown[2 + across] - shown[across], shown[3 - across] - shown[1 - across]};
  }

  // Pages of which nothing is cropped can be read together, whatever their sizes.
  bool IsReadLike(const Outline& other) const {
    return *this == other || (paper == shown && other.paper == other.shown);
  }
};

Pdf::Pdf(const MediaFile& file, ProgramWatch watch)
    : name_(file.name()), runner_(*Checked(file), std::move(watch)) {
  std::string word;
  WordsAboutPages(Run({"pdfinfo", StandardInput()})) >> word >> page_count_;
  if (page_count_ < 1 || page_count_ > kMaxDocumentPages) {
    Fail("{}: the document is damaged: it says that it has {} pages", name_, page_count_);
  }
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
      Fail("{}: {} took more than the limit of {} s; choose other pages with {}", name_, program,
           kMaxPopplerSeconds, Spell("pdf_pages"));
    case Ending::kTooMuchOutput:
      Fail("{}: {} wrote more than the limit of {}", name_, program, HumanBytes(kMaxOutputBytes));
    case Ending::kFileSizeLimit:
      Fail("{}: {} needs a larger temporary file than 'ulimit -f' allows; raise that", name_,
           program);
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

// For each page "Page 1 rot: 90", then for each "Page 1 MediaBox: 0 0 612 792" and its CropBox.
std::vector<Pdf::Outline> Pdf::ReadOutlines(int first, int last) {
  std::istringstream words = WordsAboutPages(Run({"pdfinfo", "-box", "-f", std::to_string(first),
                                                  "-l", std::to_string(last), StandardInput()}));
  std::vector<Outline> outlines;
  size_t boxes = 0;
  for (std::string word; words >> word;) {
    if (int degrees = 0; word == "rot:" && words >> degrees) {
      outlines.push_back({.quarter_turns = degrees / 90 & 3});
    } else if ((word == "MediaBox:" || word == "CropBox:") && boxes < outlines.size()) {
      for (double& edge : word == "MediaBox:" ? outlines[boxes].paper : outlines[boxes++].shown) {
        words >> edge;
      }
    }
  }
  if (std::cmp_not_equal(boxes, last - first + 1)) {
    Fail("{}: the document is damaged: {} of its pages {} to {} have a size", name_, boxes, first,
         last);
  }
  return outlines;
}

std::vector<PdfPage> Pdf::Read(std::span<const int> numbers) {
  const std::vector<Outline> outlines = ReadOutlines(numbers.front(), numbers.back());
  const auto outline = [&](size_t i) -> const Outline& {
    return outlines[numbers[i] - numbers[0]];
  };
  std::vector<PdfPage> pages;
  for (size_t i = 0, first = 0; i < numbers.size(); ++i) {
    const Outline::Box window = outline(i).Window();
    pages.push_back({numbers[i], {Hundredths(window[2]), Hundredths(window[3])}});
    if (i + 1 == numbers.size() || numbers[i + 1] != numbers[i] + 1 ||
        !outline(i + 1).IsReadLike(outline(i))) {
      const std::span<PdfPage> run = std::span(pages).subspan(std::exchange(first, i + 1));
      ReadText(run, outline(i), /*with_layout=*/true);
      ReadColumnsInOrder(run, outline(i));
    }
  }
  return pages;
}

// The layout keeps a table's rows, but would interleave the lines of two columns.
void Pdf::ReadColumnsInOrder(std::span<PdfPage> pages, const Outline& outline) {
  const auto has_columns = [](const PdfPage& page) { return HasColumnsOfProse(page.text); };
  for (auto end = pages.begin(); end != pages.end();) {
    const auto start = std::find_if(end, pages.end(), has_columns);
    end = std::find_if_not(start, pages.end(), has_columns);
    for (PdfPage& page : std::span(start, end)) text_bytes_ -= std::exchange(page.text, {}).size();
    if (start != end) ReadText({start, end}, outline, /*with_layout=*/false);
  }
}

// Of pages in a row. pdftotext's own -cropbox applies only to its lists of boxes, so the area is
// given in whole points.
void Pdf::ReadText(std::span<PdfPage> pages, const Outline& outline, bool with_layout) {
  std::vector<std::string> words = {"pdftotext", "-enc", "UTF-8", "-eol", "unix"};
  if (with_layout) words.emplace_back("-layout");
  const auto add = [&](const char* option, double value) {
    words.insert(words.end(), {option, fmt::format("{:.0f}", std::clamp(value, 0.0, 1e9))});
  };
  add("-f", pages.front().number);
  add("-l", pages.back().number);
  if (outline.shown != outline.paper) {
    const auto [x, y, width, height] = outline.Window();
    add("-x", std::floor(x));
    add("-y", std::floor(y));
    add("-W", std::ceil(x + width) - std::floor(x));
    add("-H", std::ceil(y + height) - std::floor(y));
  }
  words.insert(words.end(), {StandardInput(), "-"});
  const std::string text = Run(std::move(words));
  if (std::cmp_greater(text_bytes_ + text.size(), kMaxDocumentTextBytes)) {
    Fail("{}: its text is over the limit of {}; choose fewer pages with {}", name_,
         HumanBytes(kMaxDocumentTextBytes), Spell("pdf_pages"));
  }
  // A form feed ends each page, but a font may spell one too.
  const auto ends = std::ranges::count(text, '\f');
  if (ends < std::ssize(pages) || !text.ends_with('\f')) {
    Fail("{}: pdftotext's text ends early; the disk for temporary files may be full", name_);
  }
  if (ends > std::ssize(pages) && pages.size() > 1) {
    ReadText(pages.first(pages.size() / 2), outline, with_layout);
    return ReadText(pages.subspan(pages.size() / 2), outline, with_layout);
  }
  text_bytes_ += text.size();
  size_t page = 0;
  for (const char c : text) {
    if (c != '\f') pages[page].text += c;
    if (c == '\f' && page + 1 < pages.size()) ++page;
  }
}

// Poppler takes about 7 bytes for each pixel that it draws, and its file 3.
size_t Pdf::DrawingBytes(Size size) {
  constexpr size_t kIdleBytes = 12 << 20;
  const double scale = 1.0 * DrawnSide(size) / std::max(size.width, size.height);
  return kIdleBytes + static_cast<size_t>(10 * scale * scale * static_cast<double>(size.pixels()));
}

Image Pdf::Draw(int number, Size size) {
  const std::string page = std::to_string(number);
  const std::string ppm = Run({"pdftoppm", "-f", page, "-l", page, "-cropbox", "-scale-to",
                               std::to_string(DrawnSide(size)), StandardInput()});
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
