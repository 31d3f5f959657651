// Reads the value of an option. One that is malformed or out of range is a wrong call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "backend/precision.h"
#include "engine/request/field_limits.h"

namespace culet {

int ParseInteger(std::string_view option, std::string_view text, int low, int high);
uint64_t ParseSeed(std::string_view option, std::string_view text);
float ParseReal(std::string_view option, const std::string& text, RealRange range);
// "6G", "1.5GiB", "512M" or a count of bytes. Units are powers of 1024 however they are spelled.
size_t ParseSize(std::string_view option, std::string_view text);

Precision ParsePrecision(std::string_view option, std::string_view text);
std::string_view PrecisionName(Precision precision);

}  // namespace culet
