#include "media/heif_layout.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace culet {
namespace {

struct HeifBox {
  std::string type;
  int64_t offset = 0;
  int64_t start = 0;  // Of its content.
  int64_t end = 0;
};

constexpr int kVersionBytes = 4;            // With the flags.
constexpr int64_t kMaxListBytes = 1 << 20;  // A grid of 256 x 256 tiles takes less.

[[noreturn]] void FailHeifBox(const MediaFile& file, std::string_view type) {
  Fail("{}: the picture is truncated or damaged: it has no valid {} box", file.name(), type);
}

bool HasBrand(ByteReader& bytes, std::initializer_list<std::string_view> brands) {
  constexpr int64_t kMaxBrandBytes = 256;
  if (!bytes.Has(4, "ftyp")) return false;
  for (int64_t at = 8; at < std::min(bytes.Big(0, 4), kMaxBrandBytes); at += 4) {
    if (std::ranges::any_of(brands, [&](auto brand) { return bytes.Has(at, brand); })) return true;
  }
  return false;
}

// As far as they are well formed.
std::vector<HeifBox> ListBoxes(ByteReader& bytes, int64_t at, int64_t end) {
  constexpr size_t kMaxBoxes = 1 << 15;  // As many properties as an item can name.
  std::vector<HeifBox> boxes;
  while (at + 8 <= end && boxes.size() < kMaxBoxes) {
    const int64_t stated = bytes.Big(at, 4);
    const int64_t size = stated == 0 ? end - at : stated == 1 ? bytes.Big(at + 9, 7) : stated;
    HeifBox box = {bytes.file().Read(at + 4, 4), at, at + (stated == 1 ? 16 : 8), at + size};
    if (box.type == "meta" || box.type == "mdat") bytes.RequireSize(box.end);
    if (box.end < box.start || box.end > end) break;
    at = box.end;
    boxes.push_back(std::move(box));
  }
  return boxes;
}

HeifBox FindBox(ByteReader& bytes, const std::vector<HeifBox>& boxes, std::string_view type) {
  const auto box = std::ranges::find(boxes, type, &HeifBox::type);
  if (box == boxes.end()) FailHeifBox(bytes.file(), type);
  return *box;
}

// A size, and how far its centre is from the picture's, as four fractions.
void ReadCrop(ByteReader& bytes, int64_t at, HeifLayout& layout) {
  const auto fraction = [&](int64_t index) {
    const int64_t divisor = bytes.Big(at + 8 * index + 4, 4);
    if (divisor == 0) FailHeifBox(bytes.file(), "clap");
    return static_cast<int32_t>(bytes.Big(at + 8 * index, 4)) / static_cast<double>(divisor);
  };
  const Orientation& turned = layout.orientation;  // By the properties before this one.
  std::pair size(std::llround(fraction(0)), std::llround(fraction(1)));
  std::pair shift(turned.flip_x ? -fraction(2) : fraction(2),
                  turned.flip_y ? -fraction(3) : fraction(3));
  if (turned.transpose) {
    std::swap(size.first, size.second);
    std::swap(shift.first, shift.second);
  }
  const auto narrow = [](int64_t& start, int64_t& length, int64_t wanted, double by) {
    const int64_t spare = length - std::min(std::max<int64_t>(wanted, 0), length);
    start += std::clamp<int64_t>(std::llround(std::floor(by + static_cast<double>(spare) / 2)), 0,
                                 spare);
    length -= spare;
  };
  narrow(layout.left, layout.width, size.first, shift.first);
  narrow(layout.top, layout.height, size.second, shift.second);
}

void ReadTransform(ByteReader& bytes, const HeifBox& property, HeifLayout& layout) {
  Orientation& turned = layout.orientation;
  if (property.type == "clap") {
    ReadCrop(bytes, property.start, layout);
  } else if (property.type == "irot") {  // Quarter turns against the clock.
    for (int turns = bytes.Byte(property.start) & 3; turns > 0; --turns) {
      turned = {!turned.transpose, turned.flip_y, !turned.flip_x};
    }
  } else if (property.type == "imir") {
    bool& flip = (bytes.Byte(property.start) & 1) != 0 ? turned.flip_x : turned.flip_y;
    flip = !flip;
  }
}

void ReadItem(ByteReader& bytes, const std::vector<const HeifBox*>& properties, bool is_primary,
              HeifLayout& layout) {
  constexpr int64_t kSideCap = int64_t{1} << 31;  // So that a product cannot overflow.
  constexpr int kMaxUrnBytes = 48;
  int64_t width = 0;
  int64_t height = 0;
  bool is_coded = false;
  for (const HeifBox* box : properties) {
    if (box->type == "ispe") {
      width = std::min(bytes.Big(box->start + kVersionBytes, 4), kSideCap);
      height = std::min(bytes.Big(box->start + kVersionBytes + 4, 4), kSideCap);
    } else if (box->type == "auxC") {
      const std::string urn = bytes.file().Read(box->start + kVersionBytes, kMaxUrnBytes);
      layout.has_alpha |=
          urn.find(":auxid:1") != std::string::npos || urn.find(":alpha") != std::string::npos;
    } else if (box->type.ends_with('C')) {  // A codec's configuration.
      is_coded = true;
      layout.is_deep |= (box->type == "hvcC" && (bytes.Byte(box->start + 17) & 7) != 0) ||
                        (box->type == "av1C" && (bytes.Byte(box->start + 2) & 0x40) != 0);
    }
  }
  layout.largest_item_pixels = std::max(layout.largest_item_pixels, width * height);
  if (is_coded) layout.largest_coded_pixels = std::max(layout.largest_coded_pixels, width * height);
  if (!is_primary) return;
  layout.is_tiled = !is_coded;
  layout.left = layout.top = 0;
  layout.full_width = layout.width = width;
  layout.full_height = layout.height = height;
  for (const HeifBox* box : properties) ReadTransform(bytes, *box, layout);
}

// For each item: its number, and the places of its properties, counted from 1.
void ReadItems(ByteReader& bytes, const HeifBox& map, const std::vector<HeifBox>& properties,
               int64_t primary, std::set<int64_t>& pictures, HeifLayout& layout) {
  if (map.end - map.start > kMaxListBytes) FailHeifBox(bytes.file(), map.type);
  ByteReader entries(bytes.file());  // Its own window, since the properties lie elsewhere.
  const int number_bytes = entries.Byte(map.start) == 0 ? 2 : 4;
  const int place_bytes = (entries.Byte(map.start + 3) & 1) + 1;
  const int64_t place_mask = place_bytes == 1 ? 0x7F : 0x7FFF;
  int64_t at = map.start + kVersionBytes + 4;
  for (int64_t items = entries.Big(at - 4, 4); items > 0 && at < map.end; --items) {
    const int64_t item = entries.Big(at, number_bytes);
    at += number_bytes;
    std::vector<const HeifBox*> own;
    for (int count = entries.Byte(at++); count > 0; --count, at += place_bytes) {
      const int64_t place = entries.Big(at, place_bytes) & place_mask;
      if (place > std::ssize(properties)) FailHeifBox(bytes.file(), map.type);
      if (place > 0) own.push_back(&properties[place - 1]);
    }
    ReadItem(bytes, own, item == primary, layout);
    if (std::ranges::count(own, "ispe", &HeifBox::type) > 0) pictures.insert(item);
  }
}

// "dimg" names an item's tiles; "auxl", "thmb" and "cdsc" name what it is the alpha or the like,
// the thumbnail, or the metadata of.
struct ItemReference {
  std::string type;
  int64_t from = 0;
  std::vector<int64_t> to;
};

std::vector<ItemReference> ReadReferences(ByteReader& bytes, const HeifBox& list, int width) {
  if (list.end - list.start > kMaxListBytes) FailHeifBox(bytes.file(), list.type);
  std::vector<ItemReference> references;
  for (const HeifBox& box : ListBoxes(bytes, list.start + kVersionBytes, list.end)) {
    ItemReference reference = {box.type, bytes.Big(box.start, width)};
    for (int64_t at = box.start + width + 2; at + width <= box.end; at += width) {
      reference.to.push_back(bytes.Big(at, width));
    }
    references.push_back(std::move(reference));
  }
  return references;
}

std::string BigEndian(uint64_t value, int width) {
  std::string bytes;
  while (width-- > 0) bytes += static_cast<char>(value >> 8 * width);
  return bytes;
}

std::string WriteBox(std::string_view type, const std::string& content) {
  return BigEndian(8 + content.size(), 4).append(type).append(content);
}

// Without metadata, and with one target for each alpha and the like: the primary picture or a tile.
std::string WritePlainReferences(std::vector<ItemReference> references, int64_t primary,
                                 int width) {
  std::set<int64_t> needed = {primary};
  for (const auto& [type, from, to] : references) {
    if (type == "dimg" && from == primary) needed.insert(to.begin(), to.end());
  }
  std::string list = BigEndian(width == 2 ? 0 : 1 << 24, kVersionBytes);
  for (auto& [type, from, to] : references) {
    if (type == "auxl" || type == "thmb") {
      std::erase_if(to, [&](int64_t item) { return !needed.contains(item); });
      if (std::ranges::count(to, primary) > 0) to = {primary};
    }
    if (type == "cdsc" || to.empty()) continue;
    std::string content = BigEndian(from, width) + BigEndian(to.size(), 2);
    for (const int64_t item : to) content += BigEndian(item, width);
    list += WriteBox(type, content);
  }
  return WriteBox("iref", list);
}

// Takes out of `pictures` those that are part of another, or another version of the primary one.
void FollowReferences(ByteReader& bytes, const HeifBox& list, int64_t primary,
                      std::set<int64_t>& pictures, HeifLayout& layout) {
  const int width = bytes.Byte(list.start) == 0 ? 2 : 4;  // Of an item's number.
  std::vector<ItemReference> references = ReadReferences(bytes, list, width);
  for (const auto& [type, from, to] : references) {
    if (type == "auxl" || type == "thmb") pictures.erase(from);
    if (type != "dimg") continue;
    for (const int64_t item : to) pictures.erase(item == primary ? from : item);
  }
  // Nothing else may move, so filler takes up what is saved, if that is enough for a box.
  const std::string plain = WritePlainReferences(std::move(references), primary, width);
  const int64_t filler = list.end - list.offset - std::ssize(plain) - 8;
  if (filler < 0) return;
  layout.references_offset = list.offset;
  layout.plain_references = plain + WriteBox("free", std::string(filler, '\0'));
}

}  // namespace

bool IsHeif(ByteReader& bytes) { return HasBrand(bytes, {"mif1", "mif2", "heic", "heix", "avif"}); }

bool IsHeifSequence(ByteReader& bytes) { return HasBrand(bytes, {"msf1", "avis"}); }

HeifLayout ReadHeifLayout(ByteReader& bytes) {
  const std::vector<HeifBox> outer = ListBoxes(bytes, 0, bytes.size());
  const HeifBox meta = FindBox(bytes, outer, "meta");
  const std::vector<HeifBox> inner = ListBoxes(bytes, meta.start + kVersionBytes, meta.end);
  const int64_t pitm = FindBox(bytes, inner, "pitm").start;
  const int64_t primary = bytes.Big(pitm + kVersionBytes, bytes.Byte(pitm) == 0 ? 2 : 4);
  const HeifBox iprp = FindBox(bytes, inner, "iprp");
  const std::vector<HeifBox> lists = ListBoxes(bytes, iprp.start, iprp.end);
  const HeifBox ipco = FindBox(bytes, lists, "ipco");
  const std::vector<HeifBox> properties = ListBoxes(bytes, ipco.start, ipco.end);
  HeifLayout layout = {.is_animated = IsHeifSequence(bytes), .end = outer.back().end};
  std::set<int64_t> pictures;
  for (const HeifBox& box : lists) {
    if (box.type == "ipma") ReadItems(bytes, box, properties, primary, pictures, layout);
  }
  if (const auto list = std::ranges::find(inner, "iref", &HeifBox::type); list != inner.end()) {
    FollowReferences(bytes, *list, primary, pictures, layout);
  }
  layout.pictures = static_cast<int>(pictures.size());
  return layout;
}

}  // namespace culet
