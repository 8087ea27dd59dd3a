#include "tools/support/gguf_writer.hpp"

#include <cerrno>
#include <fstream>
#include <system_error>

#include "rudajit/error.hpp"

namespace rudajit::support {

void GgufBytes::put(std::string_view text) {
  put(std::uint64_t{text.size()});
  append(std::as_bytes(std::span(text)));
}

void GgufBytes::append(std::span<const std::byte> more) { bytes.insert(bytes.end(), more.begin(), more.end()); }

void GgufBytes::pad_to(std::size_t alignment) { bytes.resize((bytes.size() + alignment - 1) / alignment * alignment); }

GgufWriter::GgufWriter(GgufLayout layout)
    : layout_(layout), metadata_{.big_endian = layout.big_endian}, table_{.big_endian = layout.big_endian} {
  if (layout.alignment != 0) add_metadata("general.alignment", GgufType::u32, layout.alignment);
}

void GgufWriter::add_tensor(std::string_view name, std::uint32_t gguf_id, const std::vector<std::int64_t>& shape,
                            std::span<const std::byte> blocks) {
  data_.pad_to(alignment());
  table_.put(name);
  table_.put(static_cast<std::uint32_t>(shape.size()));
  std::for_each(shape.rbegin(), shape.rend(), [&](std::int64_t size) { table_.put(size); });
  table_.put(gguf_id);
  table_.put(std::uint64_t{data_.bytes.size()});
  data_.append(blocks);
  ++tensors_;
}

std::vector<std::byte> GgufWriter::bytes() const {
  GgufBytes file{.big_endian = layout_.big_endian};
  for (const char letter : {'G', 'G', 'U', 'F'}) file.put(letter);
  file.put(layout_.version);
  file.put(tensors_);
  file.put(keys_);
  file.append(metadata_.bytes);
  file.append(table_.bytes);
  if (tensors_ != 0) file.pad_to(alignment());
  file.append(data_.bytes);
  if (layout_.pad_end) file.pad_to(alignment());
  return file.bytes;
}

void write_file(const std::filesystem::path& path, std::span<const std::byte> bytes) {
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  if (!file.flush()) throw Error("cannot write " + path.string() + ": " + std::generic_category().message(errno));
}

}  // namespace rudajit::support
