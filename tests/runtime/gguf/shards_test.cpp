#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>

#include "rudajit/gguf.hpp"
#include "support/models.hpp"

namespace rudajit::test {
namespace {

using support::GgufType;
using support::GgufWriter;

/// With the keys and types that llama.cpp's gguf-split writes.
GgufWriter shard(std::uint16_t index, std::uint16_t count, std::int32_t tensors) {
  GgufWriter writer({.pad_end = false});
  writer.add_metadata("split.no", GgufType::u16, index);
  writer.add_metadata("split.count", GgufType::u16, count);
  writer.add_metadata("split.tensors.count", GgufType::i32, tensors);
  return writer;
}

/// Three shards, the first with metadata only.
struct ShardSet {
  ShardSet() {
    GgufWriter first = shard(0, 3, 2);
    GgufWriter second = shard(1, 3, 2);
    GgufWriter third = shard(2, 3, 2);
    first.add_metadata("general.name", GgufType::string, "split");
    a = add_random_tensor(second, "a", "q4_0", {2, 32});
    b = add_random_tensor(third, "b", "f16", {5});
    paths = {folder.save(first, "m-00001-of-00003.gguf"), folder.save(second, "m-00002-of-00003.gguf"),
             folder.save(third, "m-00003-of-00003.gguf")};
  }

  [[nodiscard]] std::string error_with_third(const GgufWriter& third) const {
    support::write_file(paths[2], third.bytes());
    return error_of([&] { open_gguf(paths[0]); });
  }

  ModelFolder folder;
  std::vector<std::byte> a;
  std::vector<std::byte> b;
  std::vector<std::string> paths;
};

TEST_CASE_FIXTURE(ShardSet, "any shard opens the whole set") {
  for (const std::string& path : paths) {
    const GgufModel model = open_gguf(path);
    REQUIRE(model.tensors().size() == 2);
    CHECK(model.tensors()[0].name == "a");
    CHECK(std::ranges::equal(model.blocks("a"), a));
    CHECK(std::ranges::equal(model.blocks("b"), b));
    CHECK(model.metadata().at("general.name") == MetadataValue{std::string("split")});
  }
}

TEST_CASE_FIXTURE(ShardSet, "shards are looked for beside a link, as a download cache lays them out") {
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const std::string blob = folder.path() + "/blob" + std::to_string(i);
    std::filesystem::rename(paths[i], blob);
    std::filesystem::create_symlink(blob, paths[i]);
  }
  CHECK(open_gguf(paths[1]).tensors().size() == 2);
}

TEST_CASE_FIXTURE(ShardSet, "a missing shard is named") {
  std::filesystem::remove(paths[1]);
  CHECK(error_of([&] { open_gguf(paths[2]); }) == Holds{"shard 2 of 3, \"" + paths[1] + "\": No such file"});
}

TEST_CASE_FIXTURE(ShardSet, "a renamed shard says what its name must be") {
  const std::string renamed = folder.path() + "/m.gguf";
  std::filesystem::rename(paths[1], renamed);
  CHECK(error_of([&] { open_gguf(renamed); }) == Holds{"must end in -00002-of-00003.gguf"});
}

TEST_CASE_FIXTURE(ShardSet, "shards that do not belong together are refused") {
  CHECK(error_with_third(shard(1, 3, 2)) == Holds{"it says that it is shard 2 of 3"});
  CHECK(error_with_third(shard(2, 4, 2)) == Holds{"it says that it is shard 3 of 4"});
  CHECK(error_with_third(shard(3, 3, 2)) == Holds{"split.no is 3, but split.count is 3"});
  CHECK(error_with_third(shard(2, 60000, 2)) == Holds{"60000 shards; the limit is 4096"});
  CHECK(error_with_third(shard(2, 3, 2)) == Holds{"the shards hold 1 tensors, but split.tensors.count is 2"});
  GgufWriter repeating = shard(2, 3, 2);
  add_random_tensor(repeating, "a", "f32", {1});
  CHECK(error_with_third(repeating) == Holds{"two tensors are named \"a\""});
}

TEST_CASE("a file that was merged from shards opens alone") {
  GgufWriter merged = shard(0, 0, 1);
  add_random_tensor(merged, "a", "f32", {1});
  CHECK(open_gguf(ModelFolder().save(merged)).tensors().size() == 1);
}

}  // namespace
}  // namespace rudajit::test
