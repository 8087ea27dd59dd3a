// Files that are wrong: each gets a message that names the cause.
#include <doctest/doctest.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <random>

#include "codegen/environment.hpp"
#include "rudajit/error.hpp"
#include "rudajit/gguf.hpp"
#include "runtime/gguf/header.hpp"
#include "support/models.hpp"

namespace rudajit::test {
namespace {

using namespace std::string_view_literals;
using support::GgufType;
using support::GgufWriter;
using Bytes = std::vector<std::byte>;

constexpr std::uint32_t f32_id = 0;
constexpr std::uint64_t huge = std::uint64_t{1} << 60;

std::string error_at(const std::string& path) {
  std::string error = error_of([&] { open_gguf(path); });
  CHECK(error == Holds{path});
  return error;
}

std::string error_in(std::span<const std::byte> bytes) { return error_at(ModelFolder().save(bytes)); }
std::string error_in_text(std::string_view text) { return error_in(std::as_bytes(std::span(text))); }

/// A file of version 3 whose other fields, from the count of tensors on, are given.
template <class... Fields>
Bytes header_of(const Fields&... fields) {
  support::GgufBytes file;
  file.append(std::as_bytes(std::span("GGUF\3\0\0\0"sv)));
  (file.put(fields), ...);
  return file.bytes;
}

template <class... Fields>
std::string error_in_metadata(const Fields&... fields) {
  return error_in(header_of(std::uint64_t{0}, std::uint64_t{1}, fields...));
}

std::string error_in_shape(std::uint32_t gguf_id, const std::vector<std::int64_t>& shape) {
  GgufWriter writer;
  writer.add_tensor("w", gguf_id, shape, Bytes(4096));
  return error_in(writer.bytes());
}

Bytes small_model(bool big_endian) {
  GgufWriter writer({.big_endian = big_endian, .alignment = 8, .pad_end = false});
  writer.add_metadata("name", GgufType::string, "small");
  writer.add_metadata("words", GgufType::array, GgufType::string, std::uint64_t{2}, "one", "two");
  writer.add_metadata("lists", GgufType::array, GgufType::array, std::uint64_t{1}, GgufType::i32, std::uint64_t{1}, 7);
  add_random_tensor(writer, "a", "q4_0", {2, 32}, big_endian);
  add_random_tensor(writer, "b", "f16", {2, 3, 1}, big_endian);
  return writer.bytes();
}

long peak_resident_kib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

TEST_CASE("what is not a GGUF file is told for what it is") {
  CHECK(error_in_text("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\n") == Holds{"Git LFS pointer"});
  CHECK(error_in_text("\x02\0\0\0\0\0\0\0{}"sv) == Holds{"safetensors"});
  CHECK(error_in_text("<\0\0\0\0\0\0\0{\"w\":{}}"sv) == Holds{"safetensors"});
  CHECK(error_in_text("PK\3\4archive/data.pkl") == Holds{"zip archive"});
  CHECK(error_in_text("<!doctype html>") == Holds{"web page"});
  CHECK(error_in_text("tjgg\3\0\0\0"sv) == Holds{"GGML file"});
  CHECK(error_in_text("hello, world") == Holds{"not a GGUF file"});
  CHECK(error_in_text("") == Holds{"empty"});
}

TEST_CASE("a path that is no regular file is refused without waiting") {
  const TemporaryFolder folder;
  CHECK(error_at(folder.path()) == Holds{"folder"});
  CHECK(error_at(folder.path() + "/absent.gguf") == Holds{"No such file"});
  const std::string pipe = folder.path() + "/pipe";
  REQUIRE(mkfifo(pipe.c_str(), 0600) == 0);
  CHECK(error_at(pipe) == Holds{"regular file"});
}

TEST_CASE("a download that is cut short at any byte says so") {
  for (const bool big_endian : {false, true}) {
    const Bytes whole = small_model(big_endian);
    for (std::size_t size = 1; size < whole.size(); ++size) {
      CAPTURE(size);
      CHECK(error_in(std::span(whole).first(size)) == Holds{"cut short"});
    }
  }
}

TEST_CASE("other versions are refused by number") {
  CHECK(error_in(GgufWriter({.version = 1}).bytes()) == Holds{"version 1;"});
  CHECK(error_in(GgufWriter({.version = 4, .big_endian = true}).bytes()) == Holds{"version 4;"});
}

TEST_CASE("absurd counts and sizes are refused in little memory") {
  const long before = peak_resident_kib();
  CHECK(error_in(header_of(huge, std::uint64_t{0})) == Holds{"1152921504606846976 tensors; the limit is 1048576"});
  CHECK(error_in(header_of(std::uint64_t{1} << 20, std::uint64_t{0})) == Holds{"cut short"});
  CHECK(error_in(header_of(std::uint64_t{0}, huge)) == Holds{"metadata keys; the limit is 65536"});
  CHECK(error_in_metadata(huge) == Holds{"bytes in a name; the limit is 1024"});
  CHECK(error_in_metadata("k", GgufType::string, ~std::uint64_t{0}) == Holds{"the limit is 268435456"});
  CHECK(error_in_metadata("k", GgufType::string, std::uint64_t{200} << 20) == Holds{"cut short"});
  CHECK(error_in_metadata("k", GgufType::array, GgufType::u8, huge) == Holds{"array elements; the limit is 8388608"});
  CHECK(error_in_metadata("k", GgufType::array, GgufType::u8, std::uint64_t{8} << 20) == Holds{"cut short"});
  CHECK(error_in_metadata("k", GgufType::array, GgufType::string, std::uint64_t{2}, "one", ~std::uint64_t{0}) ==
        Holds{"the limit is 268435456"});
  CHECK(error_in_shape(f32_id, {1LL << 32, 1LL << 32}) == Holds{"the size of tensor \"w\" overflows"});
  CHECK(error_in_shape(f32_id, {1LL << 40, 0, 1LL << 40}) == Holds{"overflows"});
  CHECK(error_in_shape(f32_id, {-1}) == Holds{"overflows"});
  CHECK(error_in_shape(f32_id, {1 << 20, 1 << 20}) == Holds{"takes 4398046511104 bytes"});
  CHECK(error_in_shape(f32_id, std::vector<std::int64_t>(9, 1)) == Holds{"9 dimensions in a tensor; the limit is 8"});
  CHECK(peak_resident_kib() - before < 16 << 10);
}

TEST_CASE("an array takes no memory until it is asked for") {
  constexpr std::uint64_t count = 1 << 20;
  Bytes file = header_of(std::uint64_t{0}, std::uint64_t{1}, "k", GgufType::array, GgufType::u8, count);
  file.resize(file.size() + count, std::byte{7});
  const ModelFolder folder;
  const long before = peak_resident_kib();
  const GgufModel model = open_gguf(folder.save(file));
  CHECK(peak_resident_kib() - before < 16 << 10);
  CHECK(std::get<MetadataValue::Array>(model.metadata("k").value).at(count - 1) == MetadataValue{std::uint64_t{7}});
}

TEST_CASE("arrays nested without end are refused") {
  support::GgufBytes file{.bytes = header_of(std::uint64_t{0}, std::uint64_t{1}, "k", GgufType::array)};
  for (int level = 0; level < 100'000; ++level) {
    file.put(GgufType::array);
    file.put(std::uint64_t{1});
  }
  CHECK(error_in(file.bytes) == Holds{"9 levels of arrays; the limit is 8"});
}

TEST_CASE("a width that is not whole blocks is refused, naming width and block size") {
  CHECK(error_in_shape(Format::named("q4_k").gguf_id(), {2, 896}) ==
        Holds{"width 896, which is not a multiple of q4_k's block size, 256"});
}

TEST_CASE("bad metadata and offsets are refused") {
  CHECK(error_in_metadata("k", 13U) == Holds{"unknown type 13"});
  CHECK(error_in_metadata("general.alignment", GgufType::u32, 0U) == Holds{"general.alignment is 0"});
  CHECK(error_in_metadata("general.alignment", GgufType::u64, huge) == Holds{"from 1 to 1073741824"});
  CHECK(error_in_metadata("general.alignment", GgufType::i32, -32) == Holds{"not an integer of 0 or more"});
  CHECK(error_in_metadata("general.alignment", GgufType::string, "32") == Holds{"not an integer of 0 or more"});
  CHECK(error_in(header_of(std::uint64_t{0}, std::uint64_t{2}, "k", GgufType::u32, 1U, "k", GgufType::u32, 2U)) ==
        Holds{"\"k\" appears twice"});

  const auto error_at_offset = [](std::uint64_t offset) {
    Bytes file = header_of(std::uint64_t{1}, std::uint64_t{0}, "w", 1U, std::uint64_t{16}, f32_id, offset);
    file.resize(1024);
    return error_in(file);
  };
  CHECK(error_at_offset(4) == Holds{"offset 4, which is not a multiple of the alignment, 32"});
  CHECK(error_at_offset(~std::uint64_t{31}) == Holds{"at offset 18446744073709551584"});
}

TEST_CASE("a name in a message cannot break the line or steer a terminal") {
  GgufWriter writer;
  for (int i = 0; i < 2; ++i) add_random_tensor(writer, "a\"\n\x1b[2J", "f32", {1});
  CHECK(error_in(writer.bytes()) == Holds{R"(two tensors are named "a\"\n\x1b[2J")"});
}

Bytes mutated(Bytes bytes, std::mt19937_64& random) {
  for (auto changes = 1 + random() % 4; changes > 0; --changes) {
    const std::size_t at = random() % bytes.size();
    const std::size_t run = std::min<std::size_t>(1 + random() % 8, bytes.size() - at);
    const auto start = bytes.begin() + static_cast<std::ptrdiff_t>(at);
    const std::uint64_t kind = random() % 8;
    if (kind < 3) *start ^= std::byte{1} << random() % 8;
    if (kind == 3) *start = static_cast<std::byte>(random());
    if (kind == 4) std::fill_n(start, run, std::byte{0});
    if (kind == 5) std::fill_n(start, run, std::byte{0xFF});
    if (kind == 6) bytes.insert(start, run, static_cast<std::byte>(random()));
    if (kind == 7 && bytes.size() > 1) bytes.erase(start);
  }
  bytes.shrink_to_fit();  // so that a sanitizer sees a read past the end
  return bytes;
}

bool lies_within(const gguf::StoredTensor& stored, const Bytes& file) {
  std::uint64_t values = 1;
  for (const std::int64_t size : stored.tensor.shape) values *= size;
  const std::optional<Format>& format = stored.tensor.format;
  const std::size_t bytes = format ? values / format->block_values() * format->block_bytes() : 0;
  const auto offset = static_cast<std::size_t>(stored.blocks.data() - file.data());
  return stored.blocks.size() == bytes && offset <= file.size() && bytes <= file.size() - offset;
}

TEST_CASE("a mutated file is refused, or gives tensors that lie within it") {
  const int rounds = environment("RUDAJIT_TEST_FULL").empty() ? 20'000 : 2'000'000;
  const std::array originals{small_model(false), small_model(true)};
  int refused = 0;
  for (int seed = 0; seed < rounds; ++seed) {
    std::mt19937_64 random(seed);
    const Bytes file = mutated(originals[seed % 2], random);
    try {
      for (const gguf::StoredTensor& stored : gguf::read_header(file).tensors) {
        if (!lies_within(stored, file)) FAIL("a tensor lies outside the file with seed " << seed);
      }
    } catch (const Error&) {
      ++refused;
    }
  }
  // Both outcomes must be common, or the mutations test little.
  CHECK(refused > rounds / 20);
  CHECK(refused < rounds - rounds / 20);
}

}  // namespace
}  // namespace rudajit::test
