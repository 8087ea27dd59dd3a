// What the reader accepts. Each limit is far above any real model, and bounds what a damaged header can cost.
#pragma once

#include <cstdint>

namespace rudajit::gguf {

inline constexpr std::uint64_t max_header_bytes = std::uint64_t{256} << 20;
inline constexpr std::uint64_t max_tensors = 1 << 20;
inline constexpr std::uint64_t max_name_bytes = 1024;
inline constexpr std::uint64_t max_metadata_keys = 1 << 16;
inline constexpr std::uint64_t max_array_elements = 1 << 23;  ///< of all arrays of a file together
inline constexpr std::uint64_t max_array_depth = 8;
inline constexpr std::uint64_t max_tensor_values = std::uint64_t{1} << 48;
inline constexpr std::uint64_t max_alignment = 1 << 30;
inline constexpr std::uint64_t max_shards = 4096;

}  // namespace rudajit::gguf
