// Files that are right, in every layout.
#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <future>
#include <limits>
#include <thread>

#include "rudajit/error.hpp"
#include "rudajit/gguf.hpp"
#include "rudajit/operations.hpp"
#include "support/devices.hpp"
#include "support/models.hpp"

namespace rudajit::test {
namespace {

using support::GgufType;
using support::GgufWriter;
using Array = MetadataValue::Array;
using Shape = std::vector<std::int64_t>;

/// What /proc/self/smaps says is resident of a mapped file.
std::int64_t resident_kib(const std::string& path) {
  std::ifstream mappings("/proc/self/smaps");
  std::string word;
  while (mappings >> word && word != path) continue;
  while (mappings >> word && word != "Rss:") continue;
  std::int64_t kib = 0;
  REQUIRE(static_cast<bool>(mappings >> kib));
  return kib;
}

TEST_CASE("every version, byte order, alignment and ending gives the same tensors") {
  const ModelFolder folder;
  for (const std::uint32_t version : {2, 3}) {
    for (const std::uint32_t alignment : {0, 1, 8, 24, 64, 65536}) {
      for (const auto& [big_endian, pad_end] : {std::pair{false, true}, {false, false}, {true, true}, {true, false}}) {
        CAPTURE(alignment);
        GgufWriter writer({.version = version, .big_endian = big_endian, .alignment = alignment, .pad_end = pad_end});
        const auto odd = add_random_tensor(writer, "odd", "mxfp4", {3, 32}, big_endian);
        const auto experts = add_random_tensor(writer, "experts", "q6_k", {3, 1, 256}, big_endian);
        const GgufModel model = open_gguf(folder.save(writer));

        REQUIRE(model.tensors().size() == 2);
        CHECK(model.tensors()[0].name == "odd");
        CHECK(model.tensors()[1].shape == Shape{3, 1, 256});
        CHECK(model.tensors()[1].format == Format::named("q6_k"));
        CHECK(model.tensors()[1].big_endian == big_endian);
        CHECK(std::ranges::equal(model.blocks("odd"), odd));
        CHECK(std::ranges::equal(model.blocks("experts"), experts));
      }
    }
  }
}

TEST_CASE("metadata of every type is read, in both byte orders") {
  const ModelFolder folder;
  constexpr auto lowest = std::numeric_limits<std::int64_t>::min();
  constexpr auto highest = std::numeric_limits<std::uint64_t>::max();
  for (const bool big_endian : {false, true}) {
    GgufWriter writer({.big_endian = big_endian, .pad_end = false});
    writer.add_metadata("u8", GgufType::u8, std::uint8_t{200});
    writer.add_metadata("i8", GgufType::i8, std::int8_t{-100});
    writer.add_metadata("u16", GgufType::u16, std::uint16_t{60000});
    writer.add_metadata("i16", GgufType::i16, std::int16_t{-30000});
    writer.add_metadata("u32", GgufType::u32, 4000000000U);
    writer.add_metadata("i32", GgufType::i32, -2000000000);
    writer.add_metadata("u64", GgufType::u64, highest);
    writer.add_metadata("i64", GgufType::i64, lowest);
    writer.add_metadata("f32", GgufType::f32, 0.15625F);
    writer.add_metadata("f64", GgufType::f64, 1e-300);
    writer.add_metadata("bool", GgufType::boolean, true);
    writer.add_metadata("text", GgufType::string, std::string("a\0\xFF", 3));
    writer.add_metadata("words", GgufType::array, GgufType::string, std::uint64_t{2}, "one", "");
    writer.add_metadata("nested", GgufType::array, GgufType::array, std::uint64_t{2}, GgufType::f32, std::uint64_t{1},
                        2.5F, GgufType::u8, std::uint64_t{0});

    const Metadata expected{{"u8", {std::uint64_t{200}}},
                            {"i8", {std::int64_t{-100}}},
                            {"u16", {std::uint64_t{60000}}},
                            {"i16", {std::int64_t{-30000}}},
                            {"u32", {std::uint64_t{4000000000}}},
                            {"i32", {std::int64_t{-2000000000}}},
                            {"u64", {highest}},
                            {"i64", {lowest}},
                            {"f32", {0.15625}},
                            {"f64", {1e-300}},
                            {"bool", {true}},
                            {"text", {std::string("a\0\xFF", 3)}},
                            {"words", {Array{{std::string("one")}, {std::string()}}}},
                            {"nested", {Array{{Array{{2.5}}}, {Array{}}}}}};
    const GgufModel model = open_gguf(folder.save(writer));
    const MetadataValue& words = model.metadata("words");
    CHECK(words == expected.at("words"));
    CHECK(model.metadata() == expected);
    CHECK(&model.metadata().at("words") == &words);
    CHECK(model.metadata_keys().size() == expected.size());
    CHECK(model.metadata_keys().back() == "words");
    CHECK(error_of([&] { static_cast<void>(model.metadata("absent")); }) == Holds{"has no key \"absent\""});
  }
}

TEST_CASE("a tensor of an unknown type is named with its id, and the others work") {
  const ModelFolder folder;
  GgufWriter writer;
  writer.add_tensor("future", 137, {4, 100}, std::vector<std::byte>(77));
  const auto known = add_random_tensor(writer, "known", "q8_0", {2, 64});
  const GgufModel model = open_gguf(folder.save(writer));

  CHECK(!model.tensor("future").format);
  CHECK(error_of([&] { static_cast<void>(model.weight("future")); }) == Holds{"\"future\" has type id 137"});
  CHECK(error_of([&] { static_cast<void>(model.blocks("future")); }) == Holds{"\"future\" has type id 137"});
  CHECK(std::ranges::equal(model.blocks("known"), known));
  CHECK_THROWS_AS(static_cast<void>(model.tensor("absent")), ArgumentError);
}

TEST_CASE("a tensor may be a scalar, or hold nothing") {
  const ModelFolder folder;
  GgufWriter writer({.pad_end = false});
  add_random_tensor(writer, "scalar", "f32", {});
  add_random_tensor(writer, "empty", "q4_0", {0, 32});
  const GgufModel model = open_gguf(folder.save(writer));
  CHECK(model.tensor("scalar").shape == Shape{1});
  CHECK(model.blocks("scalar").size() == 4);
  CHECK(model.blocks("empty").empty());
}

TEST_CASE("a tensor is found past the first 4 GiB of a file") {
  const ModelFolder folder;
  constexpr std::uint64_t offset = std::uint64_t{5} << 30;
  GgufWriter writer;
  const auto blocks = add_random_tensor(writer, "far", "f32", {8});
  std::vector<std::byte> bytes = writer.bytes();
  // The header ends with the tensor's offset, at byte 51, and the data starts at byte 64.
  std::ranges::copy(std::as_bytes(std::span(&offset, 1)), bytes.begin() + 51);
  const std::string path = folder.save(bytes);
  std::fstream(path).seekp(64 + offset).write(reinterpret_cast<const char*>(blocks.data()), std::ssize(blocks));
  CHECK(std::ranges::equal(open_gguf(path).blocks("far"), blocks));
}

TEST_CASE("a weight is packed once, for the model's device, and outlives the model") {
  const ModelFolder folder;
  for (const Device device : devices()) {
    for (const bool big_endian : {false, true}) {
      GgufWriter writer({.big_endian = big_endian});
      const auto blocks = add_random_tensor(writer, "w", "q8_0", {3, 64}, big_endian);
      const Weight weight = [&] {
        const GgufModel model = open_gguf(folder.save(writer), device);
        auto from_other_thread = std::async(std::launch::async, [&] { return model.weight("w"); });
        Weight own = model.weight("w");
        CHECK(&own.packed() == &from_other_thread.get().packed());
        return own;
      }();

      CHECK(weight.device() == device);
      std::vector<float> expected(std::size_t{3} * 64);
      weight.format().decode(blocks, big_endian, expected);
      const DeviceArray<float> values(device, expected.size());
      dequantize(weight, {values.data(), DType::float32, {3, 64}});
      CHECK(values.read() == expected);
    }
  }
}

TEST_CASE("a child that is forked while a weight is being packed can take that weight" *
          doctest::test_suite("host compiler")) {
  if (!Child::works_beside_threads()) return;
  const ModelFolder folder;
  GgufWriter writer;
  add_random_tensor(writer, "w", "q8_0", {2048, 4096});
  const std::string path = folder.save(writer);
  for (int i = 0; i < 3; ++i) {
    const GgufModel model = open_gguf(path, Device::open("cpu"));
    auto packing = std::async(std::launch::async, [&] { return model.weight("w"); });
    std::this_thread::sleep_for(std::chrono::microseconds(300));
    REQUIRE(Child([&] { return model.weight("w").nbytes() > 0; }).succeeds());
    CHECK(packing.get().nbytes() > 0);
  }
}

TEST_CASE("opening reads no weights, and packing leaves none of the file resident") {
  const ModelFolder folder;
  GgufWriter writer;
  add_random_tensor(writer, "first", "q8_0", {96, 4096});
  const auto second = add_random_tensor(writer, "second", "q8_0", {96, 4096});
  const std::string path = std::filesystem::canonical(folder.save(writer));
  for (const Device device : devices()) {
    const GgufModel model = open_gguf(path, device);
    CHECK(resident_kib(path) == 0);
    CHECK(std::ranges::equal(model.blocks("second"), second));
    CHECK(resident_kib(path) >= std::ssize(second) / 1024);
    CHECK(model.weight("first").nbytes() > 0);
    CHECK(model.weight("second").nbytes() > 0);
    CHECK(resident_kib(path) == 0);
    CHECK(std::ranges::equal(model.blocks("second"), second));
  }
}

}  // namespace
}  // namespace rudajit::test
