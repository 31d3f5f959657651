// Lets the Python tests reach the media module, in one process since FFmpeg is slow to load.
// Each line of the input is a JSON request. Its answer is a line of JSON, and then as many raw
// bytes of pixels, samples or features as that line's "bytes" says.
#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/spelling.h"
#include "media/audio_cutter.h"
#include "media/mel.h"
#include "media/page_ranges.h"
#include "media/pdf.h"
#include "media/picture.h"
#include "media/sizes.h"
#include "media/video_reader.h"

namespace culet {
namespace {

template <typename Value>
void Append(std::string& bytes, const std::vector<Value>& values) {
  bytes.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value));
}

Json Describe(const Image& image, std::string& bytes) {
  Append(bytes, image.pixels);
  return {{"width", image.width}, {"height", image.height}};
}

Json Describe(const Fit& fit) { return Json::array({fit.size.width, fit.size.height, fit.tokens}); }

// Each case is [width, height, budget], or [width, height, token side, least area, most area].
Json Sizes(const Json& cases) {
  Json fits = Json::array();
  for (const std::vector<int>& one : cases.get<std::vector<std::vector<int>>>()) {
    const Size size = {one.at(0), one.at(1)};
    fits.push_back(Describe(one.size() == 3 ? FitToBudget(size, one[2])
                                            : FitToArea(size, {one.at(2), one.at(3), one.at(4)})));
  }
  return {{"fits", fits}};
}

Json Picture(const MediaFile& file, int budget, std::string& bytes) {
  const PictureHeader header = ReadPictureHeader(file);
  const Size size = budget > 0 ? FitToBudget(header.size(), budget).size : header.size();
  return {{"pictures", Json::array({Describe(DecodePicture(file, header, size), bytes)})},
          {"decoder_bytes", PictureDecoderBytes(file, header, size)},
          {"has_more", header.has_more}};
}

Json Video(const MediaFile& file, double fps, int max_frames, std::string& bytes) {
  const VideoInfo info = InspectVideo(file);
  VideoReader reader(file, info);
  Json pictures = Json::array();
  std::vector<double> times;
  for (const double time : SampleTimes(info, fps, max_frames)) {
    const VideoFrame frame = reader.FrameAt(time);
    pictures.push_back(Describe(frame.image, bytes));
    times.push_back(frame.seconds);
  }
  reader.ReportDamage();
  return {{"pictures", pictures},
          {"times", times},
          {"size", Json::array({info.size.width, info.size.height})},
          {"seconds", info.seconds},
          {"decoder_bytes", info.decoder_bytes},
          {"has_sound", info.has_sound},
          {"decoded", reader.decoded_frames()}};
}

Json Sound(const MediaFile& file, bool as_mel, std::string& bytes) {
  AudioCutter cutter(file);
  std::vector<size_t> pieces;
  for (std::vector<float> piece = cutter.Next(); !piece.empty(); piece = cutter.Next()) {
    pieces.push_back(piece.size());
    Append(bytes, as_mel ? LogMel(piece) : piece);
  }
  return {{"pieces", pieces}};
}

Json Document(const MediaFile& file, int budget, std::string& bytes) {
  Pdf pdf(file);
  Json pictures = Json::array();
  std::vector<std::string> texts;
  for (const PdfPage& page : pdf.Read(PagesIn(std::vector<PageRange>(1), pdf.page_count()))) {
    const Size size = FitToBudget(page.size, budget).size;
    pictures.push_back(Describe(pdf.Draw(page.number, size), bytes));
    texts.push_back(page.text);
  }
  return {{"pictures", pictures}, {"texts", texts}};
}

Json Answer(const Json& request, std::string& bytes) {
  const std::string action = request.at("action");
  if (action == "sizes") return Sizes(request.at("input"));
  if (action == "audio_tokens") {
    const int64_t samples = request.at("input");
    return {{"counts",
             Json::array({MelFrames(samples), ConformerTokens(samples), RawAudioTokens(samples)})}};
  }
  const std::string source = request.at("input");
  const MediaFile file =
      IsDataUrl(source) ? MediaFile::FromDataUrl(source, "data") : MediaFile::Open(source);
  if (action == "picture") return Picture(file, request.value("budget", 0), bytes);
  if (action == "pdf") return Document(file, request.value("budget", 70), bytes);
  if (action == "video") {
    return Video(file, request.value("fps", 2.0), request.value("max_frames", 32), bytes);
  }
  return Sound(file, action == "mel", bytes);
}

void Serve() {
  for (std::string line; std::getline(std::cin, line);) {
    std::string bytes;
    std::string notices;
    const LogCapture capture([&](LogLevel, std::string_view message) { notices += message; });
    Json answer;
    try {
      answer = Answer(ParseJson(line, "the request"), bytes);
    } catch (const Error& error) {
      answer["error"] = error.what();
    }
    answer["notices"] = notices;
    answer["bytes"] = bytes.size();
    std::cout << DumpJson(answer) << '\n' << bytes << std::flush;
  }
}

}  // namespace
}  // namespace culet

int main() try {
  std::ios::sync_with_stdio(false);
  culet::SetSpeller(culet::SpellAsFlag);
  culet::Serve();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
