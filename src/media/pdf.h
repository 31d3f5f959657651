// The pages of a PDF as pictures and text, through poppler's programs.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "media/media_file.h"
#include "media/media_input.h"
#include "media/sizes.h"
#include "media/subprocess.h"

namespace culet {

bool IsPdf(const MediaFile& file);

// Both are of the page's crop box, which is what a viewer shows.
struct PdfPage {
  int number = 0;    // From 1.
  Size size;         // In hundredths of a point.
  std::string text;  // Laid out as on the page. Empty for a scan.
};

class Pdf {
 public:
  // Only counts the pages.
  explicit Pdf(const MediaFile& file, ProgramWatch watch = {});

  int page_count() const { return page_count_; }
  // `numbers` ascend, and there is at least one. Draws nothing.
  std::vector<PdfPage> Read(std::span<const int> numbers);
  Image Draw(int number, Size size);

  // What Draw() takes for an ordinary page, with poppler. The watch is told if it takes more.
  static size_t DrawingBytes(Size size);

 private:
  struct Outline;

  std::string Run(std::vector<std::string> words);
  void WarnOnce(const std::string& errors);
  std::vector<Outline> ReadOutlines(int first, int last);
  void ReadText(std::span<PdfPage> pages, const Outline& outline, bool with_layout);
  void ReadColumnsInOrder(std::span<PdfPage> pages, const Outline& outline);

  std::string name_;
  Subprocesses runner_;
  int page_count_ = 0;
  size_t text_bytes_ = 0;
  bool warned_ = false;
};

}  // namespace culet
