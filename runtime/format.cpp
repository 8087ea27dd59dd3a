#include "rudajit/format.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "all_formats.hpp"
#include "common/block.hpp"
#include "rudajit/error.hpp"
#include "runtime/format_layout.hpp"

// Every format: a row for each file in templates/common/formats/.
// clang-format off
#define RJ_FORMATS(ROW) \
  ROW(f32) ROW(f16) ROW(bf16) \
  ROW(q4_0) ROW(q4_1) ROW(q5_0) ROW(q5_1) ROW(q8_0) ROW(q8_1) \
  ROW(q2_k) ROW(q3_k) ROW(q4_k) ROW(q5_k) ROW(q6_k) ROW(q8_k) \
  ROW(iq2_xxs) ROW(iq2_xs) ROW(iq2_s) ROW(iq3_xxs) ROW(iq3_s) ROW(iq1_s) ROW(iq1_m) \
  ROW(iq4_nl) ROW(iq4_xs) ROW(tq1_0) ROW(tq2_0) ROW(mxfp4) ROW(nvfp4) ROW(q1_0) ROW(q2_0)
// clang-format on

namespace rudajit {
namespace {

template <class F, bool BigEndian>
void decode_blocks(const u8* bytes, std::span<float> values) {
  for (std::size_t first = 0; first < values.size(); first += F::layout.values, bytes += F::layout.bytes) {
    const Block<F, BigEndian> block{bytes};
    for (int j = 0; j < F::layout.values; ++j) values[first + j] = block.value(j);
  }
}

struct Row {
  Layout layout;
  LevelRange levels;
  void (*decode_little)(const u8*, std::span<float>);
  void (*decode_big)(const u8*, std::span<float>);
};

/// What the kernels of every device take for granted.
template <class F>
constexpr void check_fits_its_family() {
  constexpr Layout layout = F::layout;
  static_assert(256 % layout.values == 0, "a block is a power of two of values, up to 256");
  static_assert(layout.family == Family::floats || (layout.group >= 16 && layout.values >= 32),
                "groups start at 16, blocks at 32");
  static_assert(layout.family != Family::affine || (layout.code_bits <= 8 && layout.code_bits != 7),
                "codes have 1 to 6 bits, or 8");
  static_assert(layout.family != Family::table || layout.code_bits == 4, "a table has 16 levels");
  static_assert(layout.family != Family::grid || (layout.values == 256 && layout.entry_bits >= 8),
                "grids need 256 values and entries");
  static_assert(layout.minimum_sign == 0 || layout.zero == 0, "a minimum takes the place of a zero");
}

template <class F>
constexpr Row row_of() {
  check_fits_its_family<F>();
  Row row{F::layout, {}, decode_blocks<F, false>, decode_blocks<F, true>};
  if constexpr (F::layout.family != Family::floats) row.levels = level_range<F>();
  return row;
}

#define RJ_ROW(NAME) row_of<formats::NAME>(),
#define RJ_NAME(NAME) std::string_view(#NAME),
constexpr std::array rows{RJ_FORMATS(RJ_ROW)};
constexpr std::array names{RJ_FORMATS(RJ_NAME)};

}  // namespace

const Layout& layout_of(Format format) { return rows[format.index()].layout; }

LevelRange level_range_of(Format format) { return rows[format.index()].levels; }

std::span<const std::string_view> format_names() { return names; }

std::span<const Format> Format::all() {
  static const std::vector<Format> formats = [] {
    std::vector<Format> list;
    list.reserve(rows.size());
    for (int i = 0; i < std::ssize(rows); ++i) list.push_back(Format(i));
    return list;
  }();
  return formats;
}

Format Format::named(std::string_view name) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw ArgumentError(fmt::format("format is {:?}; it must be one of {}", name, fmt::join(names, ", ")));
  }
  return Format(static_cast<int>(found - names.begin()));
}

std::optional<Format> Format::from_gguf_id(std::uint32_t id) {
  const auto found = std::ranges::find(all(), id, &Format::gguf_id);
  return found == all().end() ? std::nullopt : std::optional(*found);
}

std::string_view Format::name() const { return names[index_]; }
std::uint32_t Format::gguf_id() const { return layout_of(*this).gguf_id; }
int Format::block_values() const { return layout_of(*this).values; }
int Format::block_bytes() const { return layout_of(*this).bytes; }

void Format::decode(std::span<const std::byte> blocks, bool big_endian, std::span<float> values) const {
  if (blocks.size() % block_bytes() != 0 || blocks.size() / block_bytes() * block_values() != values.size()) {
    throw ArgumentError(fmt::format("blocks has {} bytes and values has {} elements; {} takes {} bytes per {} values",
                                    blocks.size(), values.size(), name(), block_bytes(), block_values()));
  }
  const Row& row = rows[index_];
  (big_endian ? row.decode_big : row.decode_little)(reinterpret_cast<const u8*>(blocks.data()), values);
}

}  // namespace rudajit
