#include "rudajit/format.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "rudajit/gguf.hpp"
#include "support/devices.hpp"
#include "support/system.hpp"
#include "tools/support/host_values.hpp"

namespace rudajit::test {
namespace {

/// The folder holds every format in formats-le.gguf and formats-be.gguf, and its values in formats-values.gguf.
void check_against_recorded_values(const std::filesystem::path& folder) {
  const GgufModel recorded = open_gguf(folder / "formats-values.gguf");
  for (const bool big_endian : {false, true}) {
    const GgufModel model = open_gguf(folder / (big_endian ? "formats-be.gguf" : "formats-le.gguf"));
    REQUIRE(model.tensors().size() == Format::all().size());
    for (const Format format : Format::all()) {
      const std::string name(format.name());
      CAPTURE(name);
      CAPTURE(big_endian);
      const GgufTensor& tensor = model.tensor(name);
      REQUIRE(tensor.format == format);
      CHECK(tensor.big_endian == big_endian);
      CHECK(tensor.shape == recorded.tensor(name).shape);

      const std::vector<float> expected = support::to_floats(recorded.blocks(name), DType::float32);
      std::vector<float> values(expected.size(), NAN);
      format.decode(model.blocks(name), big_endian, values);
      const auto first_difference = std::ranges::mismatch(values, expected).in1 - values.begin();
      CHECK(first_difference == std::ssize(values));
    }
  }
}

TEST_CASE("every format decodes to the values of the gguf Python package, in both byte orders") {
  check_against_recorded_values(build_folder() + "/tests/data");
}

TEST_CASE("every format decodes to the values of ggml, in both byte orders") {
  const std::filesystem::path folder = RUDAJIT_SOURCE_FOLDER "/../shared/data";
  if (!std::filesystem::exists(folder)) return report_skipped("there is no ../shared/data");
  check_against_recorded_values(folder);
}

TEST_CASE("formats are found by name and by type id") {
  CHECK(Format::named("q4_k").gguf_id() == 12);
  CHECK(Format::from_gguf_id(39) == Format::named("mxfp4"));
  CHECK(!Format::from_gguf_id(4));
  CHECK(Format::named("q8_1").block_bytes() == 36);
  CHECK(error_of([] { Format::named("q4_z"); }) == Holds{"q4_k"});
}

TEST_CASE("decode refuses sizes that do not match") {
  const std::vector<std::byte> blocks(2 * std::size_t{18});
  std::vector<float> values(32);
  CHECK(error_of([&] { Format::named("q4_0").decode(blocks, false, values); }) == Holds{"18 bytes per 32 values"});
}

}  // namespace
}  // namespace rudajit::test
