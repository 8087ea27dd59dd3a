#include <fmt/format.h>

#include <mutex>
#include <utility>

#include "rudajit/error.hpp"
#include "rudajit/gguf.hpp"
#include "runtime/fork_guard.hpp"
#include "runtime/gguf/shards.hpp"

namespace rudajit {

struct GgufModel::State {
  struct Entry {
    Entry(std::size_t position, gguf::MappedFile file, std::span<const std::byte> blocks)
        : position(position), file(std::move(file)), blocks(blocks) {}

    std::size_t position;  ///< in `tensors`
    gguf::MappedFile file;
    std::span<const std::byte> blocks;
    std::mutex mutex;  ///< one for each tensor, so that threads pack different ones at once
    std::optional<Weight> weight;
  };

  State(std::vector<gguf::Shard> shards, Device device)
      : device(device),
        first_file(shards.front().file),
        metadata(std::move(shards.front().header.metadata)),
        keys(metadata.keys()) {
    for (gguf::Shard& shard : shards) {
      for (gguf::StoredTensor& stored : shard.header.tensors) {
        const std::string& name = stored.tensor.name;
        if (!entries.try_emplace(name, tensors.size(), shard.file, stored.blocks).second) {
          throw Error(fmt::format("two tensors are named {:?}", name));
        }
        tensors.push_back(std::move(stored.tensor));
      }
    }
  }

  Entry& entry(std::string_view name) {
    const auto found = entries.find(name);
    if (found == entries.end()) throw ArgumentError(fmt::format("the model has no tensor named {:?}", name));
    return found->second;
  }

  Device device;
  gguf::MappedFile first_file;  ///< which holds the metadata's arrays
  std::mutex metadata_mutex;
  gguf::StoredMetadata metadata;
  std::vector<std::string> keys;
  std::vector<GgufTensor> tensors;
  std::map<std::string, Entry, std::less<>> entries;
};

namespace {

Format known_format(const GgufTensor& tensor) {
  if (!tensor.format) {
    throw Error(fmt::format("tensor {:?} has type id {}, which rudajit does not know", tensor.name, tensor.gguf_id));
  }
  return *tensor.format;
}

}  // namespace

const Metadata& GgufModel::metadata() const {
  const ForkGuard guard;
  const std::scoped_lock lock(state_->metadata_mutex);
  return state_->metadata.all();
}

std::span<const std::string> GgufModel::metadata_keys() const { return state_->keys; }

const MetadataValue& GgufModel::metadata(std::string_view key) const {
  const ForkGuard guard;
  const std::scoped_lock lock(state_->metadata_mutex);
  const MetadataValue* value = state_->metadata.find(key);
  if (value == nullptr) throw ArgumentError(fmt::format("the metadata has no key {:?}", key));
  return *value;
}

std::span<const GgufTensor> GgufModel::tensors() const { return state_->tensors; }

const GgufTensor& GgufModel::tensor(std::string_view name) const {
  return state_->tensors[state_->entry(name).position];
}

std::span<const std::byte> GgufModel::blocks(std::string_view name) const {
  known_format(tensor(name));
  return state_->entry(name).blocks;
}

Weight GgufModel::weight(std::string_view name) const {
  State::Entry& entry = state_->entry(name);
  const ForkGuard guard;
  const std::scoped_lock lock(entry.mutex);
  if (!entry.weight) entry.weight = pack(name, state_->device);
  return *entry.weight;
}

Weight GgufModel::pack(std::string_view name, Device device) const {
  const State::Entry& entry = state_->entry(name);
  const GgufTensor& stored = state_->tensors[entry.position];
  Weight weight(entry.blocks, known_format(stored), stored.shape, stored.big_endian, device);
  entry.file.release(entry.blocks);
  return weight;
}

GgufModel open_gguf(const std::filesystem::path& path, Device device) {
  try {
    return GgufModel(std::make_shared<GgufModel::State>(gguf::open_shards(path), device));
  } catch (const Error& error) {
    throw Error(fmt::format("cannot open {:?}: {}", path.native(), error.what()));
  }
}

}  // namespace rudajit
