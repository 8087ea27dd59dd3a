#include "runtime/gguf/header.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "rudajit/tensor.hpp"
#include "runtime/gguf/cursor.hpp"

namespace rudajit::gguf {
namespace {

constexpr std::string_view magic = "GGUF";
constexpr std::uint64_t default_alignment = 32;

/// Names the things that people mistake for a model.
std::string_view explain_other_file(std::string_view start) {
  if (start.empty()) return "the file is empty";
  if (magic.starts_with(start)) return "the file is cut short: it ends inside its first four bytes";
  if (start.starts_with("version https://git-lfs")) {
    return "this is a Git LFS pointer, not the model; `git lfs pull` fetches the model";
  }
  if (start.size() > 8 && start[8] == '{') {
    return "this is a safetensors file, not GGUF; llama.cpp's convert_hf_to_gguf.py converts it";
  }
  if (start.starts_with("PK\3\4")) return "this is a zip archive, such as a PyTorch checkpoint, not GGUF";
  if (start.starts_with('<')) return "this is a web page, not GGUF; download the file that it links to";
  if (start.starts_with("lmgg") || start.starts_with("fmgg") || start.starts_with("tjgg")) {
    return "this is a GGML file of the kind that came before GGUF; convert the model again";
  }
  return "this is not a GGUF file: it does not start with \"GGUF\"";
}

void check_magic(std::span<const std::byte> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (!text.starts_with(magic)) throw Error(std::string(explain_other_file(text)));
}

/// No flag tells the byte order, but a version is a small number.
bool is_big_endian(std::span<const std::byte> file) {
  Cursor cursor(file, false);
  cursor.take(magic.size());
  return cursor.read<std::uint16_t>() == 0;
}

std::vector<std::int64_t> read_shape(Cursor& cursor, const std::string& name) {
  const std::uint64_t rank = at_most(Weight::max_rank, cursor.read<std::uint32_t>(), "dimensions in a tensor");
  std::vector<std::int64_t> shape;
  std::uint64_t values = 1;
  while (shape.size() < rank) {
    const auto size = cursor.read<std::uint64_t>();
    if (size > max_tensor_values / values) {
      throw Error(fmt::format("the size of tensor {:?} overflows: the limit is {} values", name, max_tensor_values));
    }
    values *= std::max<std::uint64_t>(size, 1);
    shape.insert(shape.begin(), static_cast<std::int64_t>(size));
  }
  if (shape.empty()) shape.push_back(1);
  return shape;
}

GgufTensor read_tensor(Cursor& cursor, bool big_endian) {
  GgufTensor tensor;
  tensor.name = cursor.read_name();
  tensor.shape = read_shape(cursor, tensor.name);
  tensor.gguf_id = cursor.read<std::uint32_t>();
  tensor.format = Format::from_gguf_id(tensor.gguf_id);
  tensor.big_endian = big_endian;
  return tensor;
}

std::uint64_t stored_bytes(const GgufTensor& tensor) {
  if (!tensor.format) return 0;
  const Format format = *tensor.format;
  if (tensor.shape.back() % format.block_values() != 0) {
    throw Error(fmt::format("tensor {:?} has width {}, which is not a multiple of {}'s block size, {}", tensor.name,
                            tensor.shape.back(), format.name(), format.block_values()));
  }
  const auto values = std::reduce(tensor.shape.begin(), tensor.shape.end(), std::int64_t{1}, std::multiplies());
  return values / format.block_values() * format.block_bytes();
}

std::span<const std::byte> locate(const GgufTensor& tensor, std::uint64_t offset, std::uint64_t alignment,
                                  std::span<const std::byte> data) {
  const std::uint64_t bytes = stored_bytes(tensor);
  if (offset % alignment != 0) {
    throw Error(fmt::format("tensor {:?} is at offset {}, which is not a multiple of the alignment, {}", tensor.name,
                            offset, alignment));
  }
  // The padding before an empty last tensor may be missing.
  if (bytes == 0) return data.first(0);
  if (offset > data.size() || bytes > data.size() - offset) {
    throw Error(fmt::format("the file is cut short: tensor {:?} takes {} bytes at offset {}, and the data ends at {}",
                            tensor.name, bytes, offset, data.size()));
  }
  return data.subspan(offset, bytes);
}

}  // namespace

Header read_header(std::span<const std::byte> file) {
  check_magic(file);
  const bool big_endian = is_big_endian(file);
  Cursor cursor(file, big_endian);
  cursor.take(magic.size());
  const auto version = cursor.read<std::uint32_t>();
  if (version != 2 && version != 3) throw Error(fmt::format("this is GGUF version {}; rudajit reads 2 and 3", version));
  const std::uint64_t tensors = at_most(max_tensors, cursor.read<std::uint64_t>(), "tensors");
  const std::uint64_t keys = at_most(max_metadata_keys, cursor.read<std::uint64_t>(), "metadata keys");

  Header header{.metadata = {cursor, keys}, .tensors = {}};
  const std::uint64_t alignment = header.metadata.find_count("general.alignment").value_or(default_alignment);
  if (alignment == 0 || alignment > max_alignment) {
    throw Error(fmt::format("general.alignment is {}; it must be from 1 to {}", alignment, max_alignment));
  }

  std::vector<std::uint64_t> offsets;
  while (offsets.size() < tensors) {
    header.tensors.push_back({.tensor = read_tensor(cursor, big_endian), .blocks = {}});
    offsets.push_back(cursor.read<std::uint64_t>());
  }
  const std::uint64_t data_start = (cursor.position() + alignment - 1) / alignment * alignment;
  const std::span<const std::byte> data = file.subspan(std::min<std::uint64_t>(data_start, file.size()));
  for (std::size_t i = 0; i < tensors; ++i) {
    header.tensors[i].blocks = locate(header.tensors[i].tensor, offsets[i], alignment, data);
  }
  return header;
}

}  // namespace rudajit::gguf
