#include "tools/support/sample_model.hpp"

#include <functional>
#include <numeric>
#include <string>

#include "tools/support/gguf_writer.hpp"
#include "tools/support/random_data.hpp"

namespace rudajit::support {

std::vector<std::byte> sample_model() {
  GgufWriter writer;
  writer.add_metadata("general.name", GgufType::string, "rudajit sample");
  const auto add = [&](const std::string& name, Format format, const std::vector<std::int64_t>& shape) {
    const std::int64_t values = std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
    writer.add_tensor(name, format.gguf_id(), shape, random_blocks(format, values, values));
  };
  for (const Format format : Format::all()) add("matrix." + std::string(format.name()), format, {64, 512});
  add("experts", Format::named("q4_k"), {8, 16, 512});
  add("token_embd", Format::named("q4_k"), {64, 512});
  add("norm", Format::named("f32"), {512});
  return writer.bytes();
}

}  // namespace rudajit::support
