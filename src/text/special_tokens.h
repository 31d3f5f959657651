// The names of Gemma's special tokens. Their ids differ between vocabularies.
#pragma once

#include <string_view>

namespace culet::special {

inline constexpr std::string_view kBos = "<bos>";
inline constexpr std::string_view kEos = "<eos>";

// Gemma 4.
inline constexpr std::string_view kTurnOpen = "<|turn>";
inline constexpr std::string_view kTurnClose = "<turn|>";
inline constexpr std::string_view kThink = "<|think|>";
inline constexpr std::string_view kChannelOpen = "<|channel>";
inline constexpr std::string_view kChannelClose = "<channel|>";
inline constexpr std::string_view kToolOpen = "<|tool>";
inline constexpr std::string_view kToolClose = "<tool|>";
inline constexpr std::string_view kCallOpen = "<|tool_call>";
inline constexpr std::string_view kCallClose = "<tool_call|>";
inline constexpr std::string_view kResponseOpen = "<|tool_response>";
inline constexpr std::string_view kResponseClose = "<tool_response|>";
inline constexpr std::string_view kQuote = "<|\"|>";
inline constexpr std::string_view kImage = "<|image|>";
inline constexpr std::string_view kAudio = "<|audio|>";
inline constexpr std::string_view kVideo = "<|video|>";

// Gemma 3.
inline constexpr std::string_view kStartOfTurn = "<start_of_turn>";
inline constexpr std::string_view kEndOfTurn = "<end_of_turn>";
inline constexpr std::string_view kStartOfImage = "<start_of_image>";

// Each special token is in one of these three lists.
inline constexpr std::string_view kStops[] = {kEos, kTurnClose, kResponseOpen, kEndOfTurn};
inline constexpr std::string_view kMediaMarkers[] = {
    kImage,     "<|image>", "<image|>",    kAudio,           "<|audio>",
    "<audio|>", kVideo,     kStartOfImage, "<end_of_image>", "<image_soft_token>"};
inline constexpr std::string_view kOthers[] = {
    kBos,      "<pad>",      "<unk>",        "<mask>",  kTurnOpen,
    kThink,    kChannelOpen, kChannelClose,  kToolOpen, kToolClose,
    kCallOpen, kCallClose,   kResponseClose, kQuote,    kStartOfTurn};

// The text that follows kChannelOpen.
inline constexpr std::string_view kThoughtLabel = "thought\n";

}  // namespace culet::special
