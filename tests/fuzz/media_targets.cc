// What Culet itself reads of a media file, before a decoder sees it.
#include <string>

#include "fuzz/target.h"
#include "media/container_check.h"
#include "media/container_faults.h"
#include "media/media_file.h"
#include "media/picture_header.h"

namespace culet {
namespace {

using namespace std::string_literals;

std::string Zeros(size_t count) { return std::string(count, '\0'); }

std::string SampleFile(const std::string& name) {
  const MediaFile file = MediaFile::Open(CULET_SOURCE_DIR "/sample/" + name);
  return file.Read(0, file.size());
}

std::string SmallestGif() { return "GIF89a\1\0\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"s; }

std::vector<std::string> ContainerSeeds() {
  std::string packets;
  for (int i = 0; i < 9; ++i) packets += "G" + Zeros(187);
  return {
      "mov\0"s + SampleFile("clip.mp4"),
      "mov\0\0\0\0\10moof\0\0\0\1mdat\0\0\0\0\0\0\0\20\0\0\0\20mfra"s + Zeros(8),
      "mpegts\0"s + packets,
      "gif\0"s + SmallestGif(),
      "apng\0"s + SampleFile("picture.png"),
      "matroska\0\x1A\x45\xDF\xA3\x80\x18\x53\x80\x67\x8C\x1F\x43\xB6\x75\x87\xE7\x81\0\xA3\x82xy"s,
      "flv\0FLV\1\1\0\0\0\11\0\0\0\0\11\0\0\1"s + Zeros(12),
      "avi\0RIFF\32\0\0\0AVI LIST\16\0\0\0movi00dc\2\0\0\0xy"s,
      "wav\0RIFF\30\0\0\0WAVEfmt \2\0\0\0xydata\2\0\0\0xy"s,
      "wav\0RF64\xFF\xFF\xFF\xFFWAVEds64\10\0\0\0\24"s + Zeros(7),
      "w64\0riff"s + Zeros(12) + "\30" + Zeros(7),
      "aiff\0FORM\0\0\0\4AIFF"s,
      "caf\0caff\0\1\0\0data\0\0\0\0\0\0\0\2xy"s,
      "ogg\0OggS\0\6"s + Zeros(16) + "\xFB\x73\xBA\x11\1\2ab"s,
      "au\0.snd\0\0\0\30\0\0\0\2"s + Zeros(14),
      "asf\0"s + std::string(kAsfMark) + Zeros(8) + "\30" + Zeros(23) + "\64" + Zeros(35),
      "mxf\0"s + std::string(kMxfMark) + "\4\0\x83\0\0\2xy\6\x0E\x2B\x34"s + Zeros(13),
      "mp3\0ID3\3"s + Zeros(300),
  };
}

// The demuxer's name, a zero byte, the file.
void RunContainer(std::string_view input) {
  const auto [format, bytes] = SplitAtZero(input);
  const MediaFile file = MediaFile::FromBytes(std::string(bytes), "the input");
  CheckContainer(file, format, /*will_be_read_whole=*/true);
  if (format == "mp3") RefuseIfAnotherStartsWithin(file, 0, file.size());
}

std::string BoxOf(const std::string& type, const std::string& content) {
  return Zeros(3) + static_cast<char>(8 + content.size()) + type + content;
}

// Of 8 x 6 pixels, turned, mirrored and then cropped to 5 x 7.
std::string SmallestAvif() {
  const std::string crop = "\0\0\0\5\0\0\0\1\0\0\0\7\0\0\0\1\0\0\0\1\0\0\0\2\0\0\0\0\0\0\0\1"s;
  const std::string properties = BoxOf("ispe", Zeros(7) + "\10\0\0\0\6"s) +
                                 BoxOf("av1C", "\x81\0\x40\0"s) + BoxOf("irot", "\1") +
                                 BoxOf("imir", "\1") + BoxOf("clap", crop);
  const std::string lists =
      BoxOf("ipco", properties) + BoxOf("ipma", Zeros(7) + "\1\0\1\5\1\2\3\4\5"s);
  const std::string references = Zeros(4) + BoxOf("auxl", "\0\2\0\2\0\1\0\3"s) +
                                 BoxOf("dimg", "\0\3\0\1\0\1"s) + BoxOf("cdsc", "\0\4\0\1\0\1"s);
  return BoxOf("ftyp", "avif" + Zeros(4)) +
         BoxOf("meta", Zeros(4) + BoxOf("pitm", Zeros(5) + "\1") + BoxOf("iref", references) +
                           BoxOf("iprp", lists));
}

std::vector<std::string> PictureSeeds() {
  const std::string exif = "II*\0\10\0\0\0\1\0\x12\1\3\0\1\0\0\0\6\0\0\0\0\0\0\0"s;
  return {
      SampleFile("picture.png"),
      SmallestGif(),
      SmallestAvif(),
      "\xFF\xD8\xFF\xC2\0\13\10\0\1\0\2\1\1\x22\0\xFF\xDA\0\10\1"s,
      "\xFF\xD8\xFF\xE1\0\42Exif\0\0"s + exif + "\xFF\xC0\0\7\10\0\1\0\2\xFF\xDA"s,
      "RIFF\70\0\0\0WEBPVP8X\12\0\0\0"s + Zeros(10) + "EXIF\32\0\0\0"s + exif,
      "BM"s + Zeros(12) + "\50\0\0\0\1\0\0\0\1\0\0\0\1\0\30\0"s + Zeros(28),
  };
}

void RunPictureHeader(std::string_view input) {
  const PictureHeader header =
      ReadPictureHeader(MediaFile::FromBytes(std::string(input), "the input"));
  Require(header.size().width > 0 && header.size().height > 0, "a picture has a size");
  const HeifLayout& heif = header.heif;
  Require(heif.left >= 0 && heif.left + heif.width <= heif.full_width && heif.top >= 0 &&
              heif.top + heif.height <= heif.full_height,
          "a crop lies within its picture");
  Require(heif.references_offset + std::ssize(heif.plain_references) <= heif.end,
          "the references that are put in fit the file");
}

std::vector<std::string> DataUrlSeeds() {
  return {"data:;base64,ab+/\r\n-_8=", "data:a;base64,YQ"};
}

void RunDataUrl(std::string_view input) {
  Require(MediaFile::FromDataUrl(input, "the input").size() <= std::ssize(input) * 3 / 4,
          "four digits give at most three bytes");
}

}  // namespace

std::vector<FuzzTarget> MediaTargets() {
  return {{"container", ContainerSeeds, RunContainer},
          {"picture_header", PictureSeeds, RunPictureHeader},
          {"data_url", DataUrlSeeds, RunDataUrl}};
}

}  // namespace culet
