// Each lane of a vector is one query. So keys and values are read as they lie, and no sum or maximum crosses lanes.
#include "attention_tile.hpp"

#include <immintrin.h>

#include <cstring>
#include <limits>
#include <numbers>
#include <utility>

namespace rudajit::ggml {
namespace {

#ifdef __AVX512F__
constexpr int lanes = 16;
#else
constexpr int lanes = 8;
#endif

using Tile = AttentionTile<lanes>;
using Floats [[gnu::vector_size(4 * lanes)]] = float;
using Words [[gnu::vector_size(4 * lanes)]] = std::uint32_t;
using HalfQuads [[gnu::vector_size(2 * lanes)]] = std::uint64_t;
/// A number for each query.
using Row = std::array<Floats, Tile::vectors>;
using Square = std::array<Floats, lanes>;

constexpr float log2e = std::numbers::log2e_v<float>;

template <class Vector>
Vector load(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof(vector));
  return vector;
}

Floats load_halves(const void* from) {
#ifdef __AVX512F__
  return _mm512_maskz_cvtph_ps(0xFFFF, load<__m256i>(from));
#else
  return _mm256_cvtph_ps(load<__m128i>(from));
#endif
}

template <int first, int... lane>
Floats interleave(Floats a, Floats b, std::integer_sequence<int, lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (first + (lane / 2) + (lane % 2 * lanes))...);
}

/// The square whose columns are `column(0)` and so on.
template <class Column>
Square transposed(Column column) {
  constexpr auto each = std::make_integer_sequence<int, lanes>();
  Square square;
#pragma GCC unroll 16
  for (int i = 0; i < lanes; ++i) square[i] = column(i);
#pragma GCC unroll 4
  for (int done = 1; done < lanes; done *= 2) {
    const Square before = square;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < lanes / 2; ++i) {
      square[2 * i] = interleave<0>(before[i], before[i + (lanes / 2)], each);
      square[(2 * i) + 1] = interleave<lanes / 2>(before[i], before[i + (lanes / 2)], each);
    }
  }
  return square;
}

/// For x up to 0. What is too small to count is 0, since subnormal numbers are slow.
Floats power_of_two(Floats x) {
  constexpr float rounder = 0x1.8p23F + 127;  // leaves the biased exponent in the sum's low bits
  const Floats rounded = x + rounder;
  const Floats rest = (x - (rounded - rounder)) * std::numbers::ln2_v<float>;
  Floats series = (rest * (1.0F / 720)) + (1.0F / 120);
#pragma GCC unroll 5
  for (const float term : {1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) series = (series * rest) + term;
  const Floats power = series * __builtin_bit_cast(Floats, __builtin_bit_cast(Words, rounded) << 23);
  return x < -100 ? Floats{} : power;
}

/// out[i] = start(i) + the sum over j of factor(i, j) * rows[j], for i below `count`, a multiple of 4.
template <class Start, class Factor>
void multiply(Row* out, std::int64_t count, const Row* rows, std::int64_t depth, Start start, Factor factor) {
  for (std::int64_t first = 0; first < count; first += 4) {
    std::array<Row, 4> sums;
    const auto for_each_sum = [&](auto step) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
#pragma GCC unroll 4
        for (int v = 0; v < Tile::vectors; ++v) step(sums[i][v], first + i, v);
      }
    };
    for_each_sum([&](Floats& sum, std::int64_t i, int v) { sum = start(i, v); });
    for (std::int64_t j = 0; j < depth; ++j) {
      for_each_sum([&](Floats& sum, std::int64_t i, int v) { sum += factor(i, j) * rows[j][v]; });
    }
    for_each_sum([&](Floats& sum, std::int64_t i, int v) { out[i][v] = sum; });
  }
}

/// Takes keys a block at a time, with a running softmax. Scores are logarithms to the base 2.
class RunningAttention {
 public:
  RunningAttention(const Head& head, const std::array<Query, Tile::queries>& tile, float* scratch)
      : head_(head),
        tile_(tile),
        queries_(reinterpret_cast<Row*>(scratch)),
        sums_(queries_ + head.keys.size),
        scores_(sums_ + head.values.size),
        keys_(reinterpret_cast<float*>(scores_ + Tile::block_keys)),
        values_(keys_ + (Tile::block_keys * head.keys.size)) {
    for (std::int64_t first = 0; first < head.keys.size; first += lanes) {
      fill_rows(queries_ + first,
                [&](const Query& query) { return load<Floats>(query.values + first) * (head.scale * log2e); });
    }
    std::memset(sums_, 0, head.values.size * sizeof(Row));
    for (int i = 0; i < Tile::queries; ++i) {
      if (i == 0 || tile[i].mask != tile[i - 1].mask) masks_[mask_count_++] = tile[i].mask;
      const float* sink = tile[i].sink;
      const bool sinks = sink != nullptr && *sink > std::numeric_limits<float>::lowest();
      greatest_[i / lanes][i % lanes] = sinks ? *sink * log2e : std::numeric_limits<float>::lowest();
      total_[i / lanes][i % lanes] = sinks ? 1 : 0;
    }
  }

  /// Takes `lanes` keys, unless the masks hide them from every query.
  void add_keys(std::int64_t first) {
    constexpr std::uint64_t minus_infinities = 0xFC00FC00FC00FC00;
    HalfQuads nonzero{};
    HalfQuads visible{};
    for (int i = 0; i < mask_count_; ++i) {
      const auto mask = load<HalfQuads>(masks_[i] + first);
      nonzero |= mask;
      visible |= mask ^ minus_infinities;
    }
    if (!any(visible)) return;
    if (held_ == Tile::block_keys) take_block();
    if (any(nonzero)) {
      fill_rows(scores_ + held_, [&](const Query& query) { return load_halves(query.mask + first) * log2e; });
    } else {
      for (int i = 0; i < lanes; ++i) scores_[held_ + i] = Row{};
    }
    for (std::int64_t key = first; key < first + lanes; ++key, ++held_) {
      const std::int64_t row = head_.row_numbers == nullptr ? key : head_.row_numbers[key];
      convert(head_.keys, row, keys_);
      convert(head_.values, row, values_);
    }
  }

  void finish() {
    for (const Query& query : tile_) {
      for (std::int64_t i = 0; i < head_.values.size; i += attention_granule)
        __builtin_prefetch(query.result + i, 1, 2);
    }
    if (held_ != 0) take_block();
    for (int v = 0; v < Tile::vectors; ++v) {
      const Floats share = total_[v] == 0 ? Floats{} : 1 / total_[v];
      for (std::int64_t first = 0; first < head_.values.size; first += lanes) {
        const Square results = transposed([&](int i) { return sums_[first + i][v] * share; });
        for (int i = 0; i < lanes; ++i) std::memcpy(tile_[(v * lanes) + i].result + first, &results[i], sizeof(Floats));
      }
    }
  }

 private:
  static bool any(HalfQuads quads) {
    std::uint64_t all = 0;
    for (int i = 0; i < lanes / 4; ++i) all |= quads[i];
    return all != 0;
  }

  /// `lanes` rows, from a vector for each query.
  template <class Read>
  void fill_rows(Row* rows, Read read) const {
    for (int v = 0; v < Tile::vectors; ++v) {
      const Square square = transposed([&](int i) { return read(tile_[(v * lanes) + i]); });
      for (int i = 0; i < lanes; ++i) rows[i][v] = square[i];
    }
  }

  void convert(const HeadRows& rows, std::int64_t row, float* block) const {
    const std::byte* from = rows.first + (row < 0 ? 0 : row * rows.stride);
    const std::int64_t size = rows.size;
    float* to = block + (held_ * size);
    if (rows.to_float != nullptr) {
      rows.to_float(from, to, size);
      return;
    }
    for (std::int64_t i = 0; i < size; i += lanes) *reinterpret_cast<Floats*>(to + i) = load_halves(from + (2 * i));
  }

  /// Turns the scores into weights, and returns what the earlier weights must be multiplied by.
  Row weigh() {
    Row greatest = greatest_;
    for (std::int64_t key = 0; key < held_; ++key) {
#pragma GCC unroll 4
      for (int v = 0; v < Tile::vectors; ++v)
        greatest[v] = scores_[key][v] > greatest[v] ? scores_[key][v] : greatest[v];
    }
    Row shrink;
    for (int v = 0; v < Tile::vectors; ++v) {
      shrink[v] = power_of_two(greatest_[v] - greatest[v]);
      Floats total{};
      for (std::int64_t key = 0; key < held_; ++key)
        total += scores_[key][v] = power_of_two(scores_[key][v] - greatest[v]);
      total_[v] = (total_[v] * shrink[v]) + total;
    }
    greatest_ = greatest;
    return shrink;
  }

  void take_block() {
    multiply(
        scores_, held_, queries_, head_.keys.size, [&](std::int64_t key, int v) { return scores_[key][v]; },
        [&](std::int64_t key, std::int64_t i) { return keys_[(key * head_.keys.size) + i]; });
    const Row shrink = weigh();
    multiply(
        sums_, head_.values.size, scores_, held_, [&](std::int64_t i, int v) { return sums_[i][v] * shrink[v]; },
        [&](std::int64_t i, std::int64_t key) { return values_[(key * head_.values.size) + i]; });
    held_ = 0;
  }

  Row greatest_{};
  Row total_{};
  const Head& head_;
  const std::array<Query, Tile::queries>& tile_;
  Row* queries_;
  Row* sums_;
  Row* scores_;  ///< of the keys that are held; at first, their masks
  float* keys_;
  float* values_;
  std::int64_t held_ = 0;
  std::array<const std::uint16_t*, Tile::queries> masks_{};  ///< the heads of a token mostly share one
  int mask_count_ = 0;
};

// Flattened, so that the linker is offered no library function in these instructions.
[[gnu::flatten]] void attend_all(const Head& head, const std::array<Query, Tile::queries>& tile, float* scratch) {
  RunningAttention attention(head, tile, scratch);
  for (std::int64_t first = 0; first < head.key_count; first += lanes) attention.add_keys(first);
  attention.finish();
}

}  // namespace

template <int width>
void AttentionTile<width>::attend(const Head& head, const std::array<Query, queries>& tile, float* scratch) {
  attend_all(head, tile, scratch);
}

template void AttentionTile<lanes>::attend(const Head&, const std::array<Query, queries>&, float*);

}  // namespace rudajit::ggml
