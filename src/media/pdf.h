// The pages of a PDF as pictures and text, through poppler's programs.
#pragma once

#include <string>
#include <vector>

#include "media/media_file.h"
#include "media/media_input.h"
#include "media/sizes.h"
#include "media/subprocess.h"

namespace culet {

struct PdfPage {
  Size size;         // As it is shown, in hundredths of a point.
  std::string text;  // Empty for a scan.
};

class Pdf {
 public:
  // Reads the pages' sizes and text, but draws nothing.
  explicit Pdf(const MediaFile& file);

  const std::vector<PdfPage>& pages() const { return pages_; }
  Image Draw(int page, Size size);  // Pages count from 0.

 private:
  std::string Run(std::vector<std::string> words);
  void WarnOnce(const std::string& errors);
  void ReadSizes();
  void ReadText();

  std::string name_;
  Subprocesses runner_;
  std::vector<PdfPage> pages_;
  bool warned_ = false;
};

}  // namespace culet
