#include "server/protocols/responses/responses_parts.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "frontend/chat_messages.h"
#include "frontend/field.h"
#include "text/schema/python_value.h"

namespace culet::server {
namespace {

// Puts a WAV header before mono 16-bit samples. A padding chunk makes it 54 bytes, a whole number
// of base64 groups, so that the samples need not be decoded here.
std::string PcmAsWav(std::string_view url, uint32_t sample_rate) {
  const std::string_view samples = url.substr(url.find(',') + 1);
  const auto sample_bytes = static_cast<uint32_t>((samples.find_last_not_of('=') + 1) * 3 / 4);
  std::string header;
  const auto add = [&](std::string_view tag, std::initializer_list<uint32_t> numbers) {
    header += tag;
    for (const uint32_t number : numbers) {
      for (const int shift : {0, 8, 16, 24}) header += static_cast<char>(number >> shift);
    }
  };
  constexpr uint32_t kOneIntegerChannel = 0x0001'0001;
  constexpr uint32_t kTwoBytesOf16Bits = 0x0010'0002;
  add("RIFF", {46 + sample_bytes});
  add("WAVEfmt ", {16, kOneIntegerChannel, sample_rate, 2 * sample_rate, kTwoBytesOf16Bits});
  add("JUNK", {2});
  add("  data", {sample_bytes});

  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string wav = "data:;base64,";
  for (size_t at = 0; at < header.size(); at += 3) {
    uint32_t group = 0;
    for (const char byte : header.substr(at, 3)) group = group << 8 | static_cast<uint8_t>(byte);
    for (const int shift : {18, 12, 6, 0}) wav += kDigits[group >> shift & 63];
  }
  return wav.append(samples);
}

std::string ReadSoundSource(const JsonField& part) {
  // Earlier SDKs gave sound as a chat does.
  if (const JsonField inner = part["input_audio"]; !inner.value().is_null()) {
    return AsDataUrl(inner["data"].String());
  }
  const JsonField format = part["format"];
  if (MemberOrNull(format.value(), "type") != "audio/pcm") return part["audio_url"].String();
  const std::optional<double> rate = format["sample_rate"].Number(8000, 48000);
  if (!rate) format["sample_rate"].Refuse("the rate of the raw samples");
  return PcmAsWav(AsDataUrl(part["audio_url"].String()), static_cast<uint32_t>(*rate));
}

ContentPart ReadInputMedia(const JsonField& part, ContentPart::Kind kind, Omissions& omissions) {
  const auto has = [&](const char* name) { return !HoldsNothing(part[name].value()); };
  constexpr const char* kSources[] = {"image_url", "file_url", "file_data", "audio_url"};
  if (has("file_id") && std::ranges::none_of(kSources, has)) {
    return omissions.StoredFile(part["file_id"]);
  }
  ContentPart media = {.kind = kind, .detail = ReadDetail(part["detail"]), .field = part.path()};
  if (kind == ContentPart::Kind::kImage) {
    omissions.NoteOtherMembers(part, {"image_url", "detail"});
    media.text = part["image_url"].String();
  } else if (kind == ContentPart::Kind::kAudio) {
    omissions.NoteOtherMembers(part, {"audio_url", "input_audio", "format"});
    media.text = ReadSoundSource(part);
  } else {
    const bool has_data = has("file_data") || !has("file_url");
    const char* source = has_data ? "file_data" : "file_url";
    omissions.NoteOtherMembers(part, {source, "filename", "detail", "pages", "text_only"});
    ReadDocumentSettings(part, media);
    media.text = has_data ? AsDataUrl(part[source].String()) : part[source].String();
  }
  return media;
}

void AppendInputPart(const JsonField& part, Parts& parts, Omissions& omissions) {
  const std::string type = part["type"].String();
  if (type == "input_text" || type == "output_text" || type == "text") {
    omissions.NoteOtherMembers(part, {"text", "annotations"});
    parts.push_back(CitedText(part["text"], part["annotations"]));
  } else if (type == "refusal") {
    omissions.NoteOtherMembers(part, {"refusal"});
    parts.push_back(TextPart(part["refusal"].String()));
  } else if (type == "input_image") {
    parts.push_back(ReadInputMedia(part, ContentPart::Kind::kImage, omissions));
  } else if (type == "input_audio") {
    parts.push_back(ReadInputMedia(part, ContentPart::Kind::kAudio, omissions));
  } else if (type == "input_file") {
    parts.push_back(ReadInputMedia(part, ContentPart::Kind::kDocument, omissions));
  } else if (type == "input_video_reference") {
    parts.push_back(
        omissions.StoredFile(part[part["file_id"].value().is_null() ? "video_id" : "file_id"]));
  } else if (type == "encrypted_content") {
    omissions.Note(part, "another server's encrypted text is left out");
  } else {
    part["type"].Refuse("a type of part that the Responses API defines, such as input_text");
  }
}

}  // namespace

Parts ReadInputParts(const JsonField& content, Omissions& omissions) {
  if (content.value().is_string()) return {TextPart(content.String())};
  Parts parts;
  for (const JsonField& part : content.Items()) AppendInputPart(part, parts, omissions);
  return parts;
}

ContentPart ReadScreenshot(const JsonField& output, Omissions& omissions) {
  if (output["image_url"].value().is_null() && output["file_id"].value().is_null()) {
    return TextPart("(no screenshot)");
  }
  return ReadInputMedia(output, ContentPart::Kind::kImage, omissions);
}

Parts ReadVideoExcerpt(const JsonField& output, Omissions& omissions) {
  if (!output.value().is_object()) return ReadInputParts(output, omissions);
  omissions.NoteOtherMembers(output, {"frames", "audio"});
  Parts parts;
  const auto add = [&](const JsonField& source, ContentPart::Kind kind, const JsonField& time) {
    const char* what = kind == ContentPart::Kind::kAudio ? "Sound from" : "A frame at";
    parts.push_back(TextPart(fmt::format("{} {} s.\n", what, DumpJson(time.value()))));
    parts.push_back({.kind = kind, .text = source.String(), .field = source.path()});
  };
  for (const JsonField& frame : output["frames"].Items()) {
    add(frame["image_url"], ContentPart::Kind::kImage, frame["timestamp_seconds"]);
  }
  if (const JsonField sound = output["audio"]; !sound.value().is_null()) {
    add(sound["audio_url"], ContentPart::Kind::kAudio, sound["start_seconds"]);
  }
  return parts;
}

}  // namespace culet::server
