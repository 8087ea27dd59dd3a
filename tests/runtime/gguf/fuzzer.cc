// A libFuzzer target for the header reader. scripts/fuzz.sh builds it; it is no part of the test program.
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "rudajit/error.hpp"
#include "runtime/gguf/header.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::optional<rudajit::gguf::Header> header;
  try {
    header = rudajit::gguf::read_header(std::as_bytes(std::span(data, size)));
  } catch (const rudajit::Error&) {
    return 0;
  }
  // What the reader accepts, it and the decoder must be able to read to the end.
  header->metadata.all();
  for (const auto& [tensor, blocks] : header->tensors) {
    if (blocks.empty()) continue;
    std::vector<float> values(tensor.format->block_values());
    tensor.format->decode(blocks.last(tensor.format->block_bytes()), tensor.big_endian, values);
  }
  return 0;
}
