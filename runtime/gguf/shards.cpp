#include "runtime/gguf/shards.hpp"

#include <fmt/format.h>

#include <string>
#include <utility>

namespace rudajit::gguf {
namespace {

/// A file's place in its set, as its metadata tells it.
struct Place {
  std::uint64_t index = 0;
  std::uint64_t count = 1;

  [[nodiscard]] std::string suffix() const { return fmt::format("-{:05}-of-{:05}.gguf", index + 1, count); }
  bool operator==(const Place&) const = default;
};

Place place_of(const Shard& shard) {
  const StoredMetadata& metadata = shard.header.metadata;
  // A file that was merged from shards keeps the key, with a count of 0.
  const std::uint64_t count = at_most(max_shards, metadata.find_count("split.count").value_or(0), "shards");
  if (count <= 1) return {};
  const std::uint64_t index = metadata.find_count("split.no").value_or(0);
  if (index >= count) throw Error(fmt::format("split.no is {}, but split.count is {}", index, count));
  return {.index = index, .count = count};
}

Shard open_shard(const std::filesystem::path& path) {
  const MappedFile file(path);
  Header header = read_header(file.bytes());
  file.release(file.bytes());
  return {.file = file, .header = std::move(header)};
}

Shard open_sibling(const std::string& prefix, Place place) {
  const std::string path = prefix + place.suffix();
  try {
    Shard shard = open_shard(path);
    const Place own = place_of(shard);
    if (own != place) throw Error(fmt::format("it says that it is shard {} of {}", own.index + 1, own.count));
    return shard;
  } catch (const Error& error) {
    throw Error(fmt::format("shard {} of {}, {:?}: {}", place.index + 1, place.count, path, error.what()));
  }
}

}  // namespace

std::vector<Shard> open_shards(const std::filesystem::path& path) {
  Shard given = open_shard(path);
  const Place place = place_of(given);
  std::vector<Shard> shards;
  if (place.count == 1) {
    shards.push_back(std::move(given));
    return shards;
  }

  const std::string& name = path.native();
  if (!name.ends_with(place.suffix())) {
    throw Error(fmt::format("this is shard {} of {}, so its name must end in {} for the others to be found",
                            place.index + 1, place.count, place.suffix()));
  }
  const std::string prefix = name.substr(0, name.size() - place.suffix().size());
  std::uint64_t tensors = 0;
  for (std::uint64_t index = 0; index < place.count; ++index) {
    shards.push_back(open_sibling(prefix, {.index = index, .count = place.count}));
    tensors = at_most(max_tensors, tensors + shards.back().header.tensors.size(), "tensors");
  }
  const std::uint64_t promised = shards.front().header.metadata.find_count("split.tensors.count").value_or(tensors);
  if (promised != tensors) {
    throw Error(fmt::format("the shards hold {} tensors, but split.tensors.count is {}", tensors, promised));
  }
  return shards;
}

}  // namespace rudajit::gguf
