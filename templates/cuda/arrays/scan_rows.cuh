// A scan along the fastest axis. The rows lie end to end, and a tile takes what falls into it, so that rows of any
// length are read in whole words. A thread holds its elements as they were loaded, and goes over them twice.
#pragma once

#include "common/arrays/elements.hpp"
#include "common/arrays/operators.hpp"
#include "cuda/arrays/look_back.cuh"

namespace rudajit::cuda {

/// With `Dense`, both arrays are contiguous and aligned. Without `ManyRows`, only the first element starts a row.
template <class Type, class Op, int Chunks, bool Dense, bool ManyRows>
class ScanRows {
  using Value = typename Type::Value;
  using Element = arrays::Stored<Type>;
  static constexpr int element_bytes = sizeof(Element);
  static constexpr int packet_size = Dense ? word_bytes / element_bytes : 1;
  using Elements = Packet<Element, packet_size>;
  using Raw = typename Elements::Raw;
  static constexpr int chunk_size = warp_size * packet_size;
  static constexpr int warp_span = Chunks * chunk_size;
  static constexpr bool exact = !(same_type<typename Type::Real, float> || same_type<typename Type::Real, double>) ||
                                same_type<Op, expression::scans::minimum> || same_type<Op, expression::scans::maximum>;
  static_assert(2 * arrays::block_warps * warp_span <= arrays::longest_period);

 public:
  using Arguments = arrays::ScanRowsArguments;
  static constexpr int threads = arrays::block_threads;
  static constexpr int blocks_per_sm = element_bytes == 4 && sizeof(Value) == 4 && Dense ? 3 : 2;

  static RJ_FN void run(const Arguments& arguments) {
    Shared& shared = *reinterpret_cast<Shared*>(ptx::shared_memory());
    ScanRows(arguments, take_tile(arguments.chain, shared.tile)).scan(shared);
  }

 private:
  struct Shared {
    Value totals[arrays::block_warps];
    Value prefixes[arrays::block_warps];
    u32 tile;
  };
  static_assert(sizeof(Shared) <= arrays::scan_rows_shared_bytes);

  struct Combine {
    RJ_FN Value operator()(const Value& a, const Value& b) const { return Op::template of<Value>(a, b); }
  };

  RJ_FN ScanRows(const Arguments& arguments, u32 tile)
      : arguments_(arguments),
        tile_(tile),
        start_(i64{tile} * arguments.tile_elements),
        count_(static_cast<int>(lesser<i64>(arguments.tile_elements, arguments.elements - start_))),
        first_row_(start_),
        first_position_(ManyRows || !Dense ? static_cast<i64>(arguments.along.size.divide(first_row_)) : start_) {
    // In a longer row, positions are made up that reach the period where the row ends.
    const i64 left = lesser<i64>(arguments.along.size.value - first_position_, arrays::longest_period / 2);
    shift_ = first_position_ == 0 || arguments.along.size.value <= arrays::longest_period
                 ? static_cast<int>(first_position_)
                 : arrays::longest_period - static_cast<int>(left);
  }

  /// How many elements of its row stand before the tile's element; for a long row, at least all of the tile's.
  [[nodiscard]] RJ_FN int position(int element) const {
    u32 flat = element + shift_;
    return static_cast<int>(ManyRows ? arguments_.period.divide(flat) : flat);
  }

  [[nodiscard]] RJ_FN arrays::Offsets<> offsets(int element) const {
    if constexpr (Dense) return {(start_ + element) * element_bytes, (start_ + element) * element_bytes};
    u32 rows = element + shift_;
    const u32 rest = arguments_.period.divide(rows);
    arrays::Offsets<> at = arguments_.rows.offsets(first_row_ + rows);
    at.add(rows == 0 ? first_position_ + element : rest, arguments_.along);
    return at;
  }

  /// What lies past the end is made of the tile's own elements, so the operator meets no value that is not the user's.
  [[nodiscard]] RJ_FN Raw load(int element) const {
    if (element >= count_) element = 0;
    const u8* from = arguments_.in + offsets(element).in;
    if constexpr (packet_size > 1) {
      if (element + packet_size > count_) {
        Raw raw{};
        RJ_LOOP
        for (int i = 0; i < word_bytes; ++i) {
          shift_in(raw, from[i < (count_ - element) * element_bytes ? i : i % element_bytes]);
        }
        return raw;
      }
    }
    return *reinterpret_cast<const Raw*>(from);
  }

  RJ_FN void store(int element, Raw raw) const {
    if (element >= count_) return;
    u8* to = arguments_.out + offsets(element).out;
    if constexpr (packet_size > 1) {
      if (element + packet_size > count_) {
        RJ_LOOP
        for (int i = 0; i < (count_ - element) * element_bytes; ++i, shift_in(raw, 0)) to[i] = raw.word[0];
        return;
      }
    }
    *reinterpret_cast<Raw*>(to) = raw;
  }

  /// Drops the lowest byte. An index into registers would put them in memory.
  static RJ_FN void shift_in(Words<4>& raw, u32 top) {
    RJ_UNROLL
    for (int i = 0; i < 4; ++i) raw.word[i] = __funnelshift_r(raw.word[i], i < 3 ? raw.word[(i + 1) % 4] : top, 8);
  }

  /// Takes `sum` through a packet, and gives the results. Unless it `continues`, the sum starts at the packet.
  /// Leaves the position of its last element in `at`.
  RJ_FN Raw go_through(Raw raw, Value& sum, bool continues, int& at) const {
    const arrays::ScanStart& start = arguments_.start;
    Elements packet = Elements::of(raw);
    RJ_UNROLL
    for (int i = 0; i < packet_size; ++i) {
      if (i > 0) at = ManyRows && at + 1 == static_cast<int>(arguments_.period.value) ? 0 : at + 1;
      const bool starts_row = (ManyRows || i == 0) && at == 0;
      const Value left = starts_row ? start.value<Value>() : sum;
      sum = packet.element[i].value();
      if (starts_row ? start.has_initial : continues || i > 0) sum = Combine{}(left, sum);
      packet.element[i] = Element::of(start.exclusive ? left : sum);
    }
    return packet.raw();
  }

  /// From the totals of the warps to what stands before each, with the tiles before this one. For one warp.
  RJ_FN void find_prefixes(Shared& shared, int lane) const {
    const int warp = lane % arrays::block_warps;
    const int last = position((warp + 1) * warp_span - 1);
    Value sum = warp_scan<arrays::block_warps>(shared.totals[warp], lesser(warp, last / warp_span), Combine{});
    if (arguments_.chain != nullptr) {
      const LookBack<Value, exact> look_back(arguments_.chain, tile_);
      const Value total = from_lane(sum, arrays::block_warps - 1);
      const bool has_row_start = position(arrays::block_warps * warp_span - 1) < arrays::block_warps * warp_span;
      if (has_row_start) look_back.publish_prefix(total);
      if (shift_ != 0) {
        const Value before = look_back.exchange(total, !has_row_start, Combine{});
        if (last >= (warp + 1) * warp_span) sum = Combine{}(before, sum);
        if (lane == 0) shared.prefixes[0] = before;
      }
    }
    if (lane + 1 < arrays::block_warps) shared.prefixes[lane + 1] = sum;
  }

  RJ_FN void scan(Shared& shared) const {
    const int lane = static_cast<int>(threadIdx.x % warp_size);
    const int warp = static_cast<int>(threadIdx.x / warp_size);
    const int first = warp * warp_span + lane * packet_size;
    Raw raw[Chunks];
    if (Dense && count_ >= arrays::block_warps * warp_span) {
      const auto* from = reinterpret_cast<const Raw*>(arguments_.in + offsets(first).in);
      RJ_UNROLL
      for (int chunk = 0; chunk < Chunks; ++chunk) raw[chunk] = from[chunk * warp_size];
    } else {
      RJ_UNROLL
      for (int chunk = 0; chunk < Chunks; ++chunk) raw[chunk] = load(first + chunk * chunk_size);
    }

    Value before[Chunks];  // the sum of the warp's elements that stand before each packet in its row
    Value carry{};
    RJ_UNROLL
    for (int chunk = 0; chunk < Chunks; ++chunk) {
      int at = position(first + chunk * chunk_size);
      Value sum{};
      go_through(raw[chunk], sum, false, at);
      sum = warp_scan(sum, lesser(lane, at / packet_size), Combine{});
      if (chunk > 0 && at >= (lane + 1) * packet_size) sum = Combine{}(carry, sum);
      before[chunk] = from_below(sum, 1);
      if (lane == 0) before[chunk] = carry;
      carry = from_lane(sum, warp_size - 1);
    }

    if (lane == 0) shared.totals[warp] = carry;
    ptx::sync_block();
    if (warp == 0) find_prefixes(shared, lane);
    ptx::sync_block();

    const Value prefix = shared.prefixes[warp];
    RJ_UNROLL
    for (int chunk = 0; chunk < Chunks; ++chunk) {
      const int in_warp = chunk * chunk_size + lane * packet_size;
      int at = position(first + chunk * chunk_size);
      Value sum = before[chunk];
      if (at > in_warp) sum = in_warp == 0 ? prefix : Combine{}(prefix, sum);
      store(first + chunk * chunk_size, go_through(raw[chunk], sum, true, at));
    }
  }

  const Arguments& arguments_;
  u32 tile_;
  i64 start_;
  int count_;
  u64 first_row_;
  i64 first_position_;
  int shift_;
};

}  // namespace rudajit::cuda
