#include "tools/support/random_data.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <numeric>
#include <random>
#include <set>
#include <utility>

namespace rudajit::support {
namespace {

constexpr int pool_values = 32768;
constexpr int run_values = 256;

std::size_t bytes_of(Format format, std::int64_t values) {
  return static_cast<std::size_t>(values / format.block_values() * format.block_bytes());
}

/// Makes blocks without knowing their layout: it changes bytes at random, and asks the decoder what became of them.
class BlockMaker {
 public:
  BlockMaker(Format format, bool big_endian)
      : format_(format),
        big_endian_(big_endian),
        random_(format.gguf_id()),
        block_(format.block_bytes()),
        values_(format.block_values()) {
    while (!is_like_a_models()) {
      for (std::size_t at = 0; at < block_.size(); ++at) redraw(at);
    }
  }

  /// Far quicker than redrawing whole blocks until one passes.
  std::span<const std::byte> next() {
    vary(0, block_.size());
    return block_;
  }

 private:
  /// Redraws these bytes if that leaves a good block, and else tries each half of them.
  void vary(std::size_t first, std::size_t end) {
    const std::vector<std::byte> before = block_;
    for (std::size_t at = first; at < end; ++at) redraw(at);
    if (is_like_a_models()) return;
    block_ = before;
    if (end - first == 1) return;
    vary(first, std::midpoint(first, end));
    vary(std::midpoint(first, end), end);
  }

  void redraw(std::size_t at) {
    // nvfp4 opens with four unsigned 7-bit scales, and decoders disagree on what an eighth bit would mean.
    const bool seven_bits = at < 4 && format_.name() == "nvfp4";
    block_[at] = static_cast<std::byte>(random_() & (seven_bits ? 0x7F : 0xFF));
  }

  bool is_like_a_models() {
    format_.decode(block_, big_endian_, values_);
    const auto count = static_cast<float>(values_.size());
    const float mean = std::reduce(values_.begin(), values_.end()) / count;
    const float rms = std::sqrt(std::transform_reduce(values_.begin(), values_.end(), values_.begin(), 0.0F) / count);
    if (values_.size() == 1) return rms > 0.001F && rms < 0.125F;
    return rms > 0.02F && rms < 0.08F && std::abs(mean) < rms / 2;
  }

  Format format_;
  bool big_endian_;
  std::mt19937_64 random_;
  std::vector<std::byte> block_;
  std::vector<float> values_;
};

const std::vector<std::byte>& pool_of(Format format, bool big_endian) {
  static std::mutex mutex;
  static std::map<std::pair<int, bool>, std::vector<std::byte>> pools;
  const std::scoped_lock lock(mutex);
  std::vector<std::byte>& pool = pools[{format.index(), big_endian}];
  if (pool.empty()) {
    BlockMaker maker(format, big_endian);
    while (pool.size() < bytes_of(format, pool_values)) {
      const std::span<const std::byte> block = maker.next();
      pool.insert(pool.end(), block.begin(), block.end());
    }
  }
  return pool;
}

}  // namespace

std::vector<std::byte> random_blocks(Format format, std::int64_t values, std::uint64_t seed, bool big_endian) {
  return draw_blocks(pool_of(format, big_endian), format, values, seed);
}

std::vector<std::byte> draw_blocks(std::span<const std::byte> pool, Format format, std::int64_t values,
                                   std::uint64_t seed) {
  const std::size_t total_bytes = bytes_of(format, values);
  const std::size_t run_bytes = bytes_of(format, run_values);
  const std::size_t starts = (pool.size() - run_bytes) / format.block_bytes() + 1;
  std::mt19937_64 random(seed);
  std::vector<std::byte> blocks;
  blocks.reserve(total_bytes);
  while (blocks.size() < total_bytes) {
    const auto run =
        pool.subspan(random() % starts * format.block_bytes(), std::min(run_bytes, total_bytes - blocks.size()));
    blocks.insert(blocks.end(), run.begin(), run.end());
  }
  return blocks;
}

std::vector<float> gaussian(std::int64_t count, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

std::vector<std::int64_t> sample_indices(std::int64_t count, std::int64_t limit, std::uint64_t seed) {
  if (count >= limit) {
    std::vector<std::int64_t> all(limit);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  std::mt19937_64 random(seed);
  std::set<std::int64_t> chosen;
  if (count >= 2) chosen = {0, limit - 1};
  while (std::ssize(chosen) < count) chosen.insert(static_cast<std::int64_t>(random() % limit));
  return {chosen.begin(), chosen.end()};
}

}  // namespace rudajit::support
