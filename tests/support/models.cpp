#include "support/models.hpp"

#include <functional>
#include <numeric>

#include "tools/support/random_data.hpp"

namespace rudajit::test {

std::string ModelFolder::save(std::span<const std::byte> bytes, const std::string& name) const {
  support::write_file(path() + '/' + name, bytes);
  return path() + '/' + name;
}

std::string ModelFolder::save(const support::GgufWriter& writer, const std::string& name) const {
  return save(writer.bytes(), name);
}

std::vector<std::byte> add_random_tensor(support::GgufWriter& writer, std::string_view name, std::string_view format,
                                         const std::vector<std::int64_t>& shape, bool big_endian) {
  const Format type = Format::named(format);
  const std::int64_t values = std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
  std::vector<std::byte> blocks = support::random_blocks(type, values, std::hash<std::string_view>()(name), big_endian);
  writer.add_tensor(name, type.gguf_id(), shape, blocks);
  return blocks;
}

}  // namespace rudajit::test
