// Run-length encoding in one pass. A lane holds words with a bit for each edge. Once the look-back has said how many
// edges come before, a warp turns its bits into a list of positions, and writes its runs side by side.
#pragma once

#include "common/arrays/runs.hpp"
#include "cuda/arrays/look_back.cuh"

namespace rudajit::cuda {

/// With `Staged`, the input is contiguous and aligned, and a tile is read into shared memory first.
template <class Type, class Equal, int Fields, bool Records, bool Staged, bool Nontrivial, bool Wide>
class RunLength {
  using Element = arrays::Stored<Type>;
  using Storage = typename Type::Storage;
  using Index = Choose<Wide, u64, u32>;
  using Edges = arrays::Edges<Index>;
  using Roles = arrays::EdgeRoles<Nontrivial>;
  static constexpr bool plain_equality = same_type<Equal, expression::runs::all_fields>;
  static constexpr int record_bytes = Fields * sizeof(Element);
  static constexpr int warp_words = arrays::run_words_a_warp(Staged, Fields, record_bytes);
  static constexpr int rounds = divide_up(warp_words, warp_size);
  static constexpr int round_span = warp_size * warp_size;
  static constexpr int tile_records = arrays::block_threads * warp_words;
  static constexpr int list_bytes = arrays::run_list_bytes(warp_words);
  static constexpr int margin = arrays::run_margin_bytes;

 public:
  using Arguments = arrays::GpuRunsArguments;
  static constexpr int threads = arrays::block_threads;
  static constexpr int blocks_per_sm = Fields > 4 ? 2 : 4;

  static RJ_FN void run(const Arguments& arguments) {
    Shared& shared = *reinterpret_cast<Shared*>(ptx::shared_memory());
    const u32 tile = take_tile(arguments.chain, shared.tile);
    RunLength(arguments.runs, shared, tile).encode(arguments.chain, tile);
  }

 private:
  struct alignas(arrays::run_header_bytes) Shared {
    Edges edges[arrays::block_warps];  ///< in each warp, and later before it
    u32 tile;
  };
  static_assert(sizeof(Shared) == arrays::run_header_bytes);

  RJ_FN RunLength(const arrays::RunArrays& runs, Shared& shared, u32 tile)
      : runs_(runs),
        shared_(shared),
        start_(i64{tile} * tile_records),
        left_(static_cast<int>(lesser<i64>(runs.records - start_, 2 * tile_records + 2 * warp_size))),
        lane_(static_cast<int>(threadIdx.x % warp_size)),
        warp_(static_cast<int>(threadIdx.x / warp_size)) {}

  [[nodiscard]] RJ_FN u8* staged() const { return reinterpret_cast<u8*>(&shared_ + 1) + list_bytes + margin; }
  [[nodiscard]] RJ_FN i64 field_stride() const { return Staged ? sizeof(Element) : runs_.x.field_stride; }

  /// Positions count from the tile's start.
  [[nodiscard]] RJ_FN const u8* record(int position) const {
    if constexpr (Staged) return staged() + position * record_bytes;
    return runs_.x.data + (start_ + position) * runs_.x.stride;
  }

  [[nodiscard]] RJ_FN bool at_an_end(int position) const { return position >= left_ || (position == 0 && start_ == 0); }

  [[nodiscard]] RJ_FN bool is_head(int position) const {
    return at_an_end(position) || !arrays::same_records<Type, Equal, Fields, Records>(
                                      record(position - 1), record(position), field_stride(), runs_.fields);
  }

  /// Of 32 keys of 1 or 2 bytes, which a lane reads in whole words.
  [[nodiscard]] RJ_FN u32 heads_of_small_keys(int first) const {
    using Keys = Packet<Storage, word_bytes / sizeof(Storage)>;
    const auto* words = reinterpret_cast<const Words<4>*>(record(first));
    Storage earlier = arrays::read<Storage>(record(first - 1));
    u32 earlier_four = u32{earlier} << 24;
    u32 heads = 0;
    RJ_UNROLL
    for (int word = 0; word < warp_size * record_bytes / word_bytes; ++word) {
      const Words<4> raw = words[word];
      if constexpr (same_type<Type, arrays::elements::uint8> || same_type<Type, arrays::elements::boolean>) {
        RJ_UNROLL
        for (int i = 0; i < 4; ++i) {
          const u32 four = same_type<Type, arrays::elements::uint8> ? raw.word[i] : nonzero_bytes(raw.word[i]);
          if (word + i == 0 && same_type<Type, arrays::elements::boolean>) earlier_four = nonzero_bytes(earlier_four);
          // The product gathers the four top bits.
          heads |=
              nonzero_bytes(four ^ __funnelshift_l(earlier_four, four, 8)) * 0x00204081U >> 28 << (16 * word + 4 * i);
          earlier_four = four;
        }
      } else {
        constexpr int count = word_bytes / sizeof(Storage);
        const Keys keys = Keys::of(raw);
        RJ_UNROLL
        for (int i = 0; i < count; earlier = keys.element[i++]) {
          heads |= u32{!Type::same(earlier, keys.element[i])} << (word * count + i);
        }
      }
    }
    if (left_ > first && left_ - first < warp_size) heads |= 1U << (left_ - first);
    return heads | at_an_end(first);
  }

  /// The top bit of each byte that is not zero.
  static RJ_FN u32 nonzero_bytes(u32 four) { return (((four & 0x7f7f7f7fU) + 0x7f7f7f7fU) | four) & 0x80808080U; }

  /// Of 32 long records, each of which the warp compares together.
  [[nodiscard]] RJ_FN u32 heads_of_long_records(int first) const {
    u32 heads = 0;
    RJ_LOOP
    for (int i = 0; i < warp_size; ++i) {
      const i64 own = lane_ * field_stride();
      const bool differs =
          at_an_end(first + i) || !arrays::same_records<Type, Equal, 0, Records>(
                                      record(first + i - 1) + own, record(first + i) + own, warp_size * field_stride(),
                                      divide_up(runs_.fields - lane_, warp_size));
      heads |= u32{__any_sync(all_lanes, differs) != 0} << i;
    }
    return heads;
  }

  /// This lane's word of the `words` that start at `first`.
  [[nodiscard]] RJ_FN u32 edges(int first, int words) const {
    const int own = first + lane_ * warp_size;
    u32 heads = 0;
    if constexpr (plain_equality && Staged && Fields == 1 && record_bytes <= 2) {
      heads = heads_of_small_keys(own);
    } else if constexpr (plain_equality && Fields == 0) {
      heads = heads_of_long_records(first);
    } else {
      // Apart from the votes, so that the loads of a batch are under way together.
      constexpr int batch = Fields == 1 ? 8 : 1;
      RJ_LOOP
      for (int word = 0; word < words; word += batch) {
        bool found[batch];
        RJ_UNROLL
        for (int i = 0; i < batch; ++i) found[i] = is_head(first + (word + i) * warp_size + lane_);
        RJ_UNROLL
        for (int i = 0; i < batch; ++i) {
          if (const u32 votes = __ballot_sync(all_lanes, found[i]); lane_ == word + i) heads = votes;
        }
      }
    }
    if (lane_ >= words) return 0;
    return arrays::edges_of<Nontrivial>(heads, Nontrivial && is_head(own + warp_size), left_ - own);
  }

  /// From the edges in each warp to the edges before it. For one warp.
  RJ_FN void find_prefixes(u64* chain, u32 tile) const {
    const Edges own = lane_ < arrays::block_warps ? shared_.edges[lane_] : Edges{};
    const Edges sum = warp_scan<arrays::block_warps>(own, lane_);
    const Edges total = from_lane(sum, arrays::block_warps - 1);
    Edges before{};
    if (chain != nullptr) {
      const LookBack<Edges, true> look_back(chain, tile);
      if (tile == 0) {
        look_back.publish_prefix(total);
      } else {
        before = look_back.exchange(total, true, Add{});
      }
    }
    const Edges earlier = from_below(sum, 1);
    if (lane_ < arrays::block_warps) shared_.edges[lane_] = lane_ == 0 ? before : before + earlier;
    if (const Edges all = before + total; lane_ == 0 && left_ <= tile_records) {
      arrays::finish_runs<Nontrivial>(runs_, all.count, all.last);
    }
  }

  RJ_FN void write_values(const u16* list, const Roles& roles) const {
    const arrays::Strided& values = runs_.values;
    u8* to = values.data + roles.first_started_run * values.stride;
    const auto move = [&](int run, i64 field) {
      const u8* from = record(list[roles.first_start + run * Roles::every]) + field * field_stride();
      arrays::write(to + run * values.stride + field * values.field_stride, arrays::read<Unit<sizeof(Element)>>(from));
    };
    if constexpr (Fields > 0) {
      for (int i = lane_; i < roles.starts * Fields; i += warp_size) move(i / Fields, i % Fields);
    } else {
      for (int run = 0; run < roles.starts; ++run) {
        for (i64 field = lane_; field < runs_.fields; field += warp_size) move(run, field);
      }
    }
  }

  RJ_FN void write_runs(u32 bits, int first, Edges& before) const {
    const int own = __popc(bits);
    const int end = warp_scan(own, lane_);
    const int count = from_lane(end, warp_size - 1);
    if (count == 0) return;
    u16* list = reinterpret_cast<u16*>(&shared_ + 1) + warp_ * (list_bytes / 2 / arrays::block_warps);
    RJ_LOOP
    for (u16* next = list + end - own; bits != 0; bits &= bits - 1) *next++ = first + __ffs(static_cast<int>(bits)) - 1;
    ptx::sync_warp();

    const Roles roles(before.count, count);
    const auto base = static_cast<Index>(start_);
    if (runs_.values.data != nullptr) write_values(list, roles);
    u8* offsets = runs_.offsets.data + roles.first_started_run * runs_.offsets.stride;
    for (int i = lane_; i < roles.starts; i += warp_size) {
      arrays::write<u64>(offsets + i * runs_.offsets.stride, base + list[roles.first_start + i * Roles::every]);
    }
    u8* lengths = runs_.lengths.data + roles.first_ended_run * runs_.lengths.stride;
    for (int i = lane_; i < roles.ends; i += warp_size) {
      const int edge = roles.first_end + i * Roles::every;
      const Index earlier = edge == 0 ? before.last : base + list[edge - 1];
      arrays::write<u64>(lengths + i * runs_.lengths.stride, base + list[edge] - earlier + Nontrivial);
    }
    before = {before.count + count, base + list[count - 1]};
    ptx::sync_warp();
  }

  RJ_FN void encode(u64* chain, u32 tile) const {
    if constexpr (Staged) {
      constexpr int reach = round_up(record_bytes, word_bytes);
      const u8* x = runs_.x.data;
      stage_words<threads>(staged() - reach, x + start_ * record_bytes - reach, tile_records * record_bytes + 2 * reach,
                           x, x + runs_.records * record_bytes);
      ptx::copy_commit();
      ptx::copy_wait<0>();
      ptx::sync_block();
    }

    const int first = warp_ * warp_words * warp_size;
    u32 bits[rounds];
    Edges found{};
    RJ_UNROLL
    for (int round = 0; round < rounds; ++round) {
      bits[round] = edges(first + round * round_span, lesser(warp_size, warp_words - round * warp_size));
      const int word_end = first + round * round_span + (lane_ + 1) * warp_size;
      found.count += __popc(bits[round]);
      if (bits[round] != 0) found.last = static_cast<Index>(start_) + word_end - 1 - __clz(bits[round]);
    }
    found = warp_scan(found, lane_);
    if (lane_ == warp_size - 1) shared_.edges[warp_] = found;
    ptx::sync_block();
    if (warp_ == 0) find_prefixes(chain, tile);
    ptx::sync_block();

    Edges before = shared_.edges[warp_];
    RJ_UNROLL
    for (int round = 0; round < rounds; ++round) {
      write_runs(bits[round], first + round * round_span + lane_ * warp_size, before);
    }
  }

  const arrays::RunArrays& runs_;
  Shared& shared_;
  i64 start_;
  int left_;  ///< records from the tile's start on, as far as it matters
  int lane_;
  int warp_;
};

/// Moves the runs' values to the front of an input that was not staged. One block, since the order matters.
template <int FieldBytes>
struct RunValues {
  using Arguments = arrays::GpuRunsArguments;
  static constexpr int threads = arrays::block_threads;
  static constexpr int blocks_per_sm = 1;
  static constexpr int in_flight = 16;

  static RJ_FN void run(const Arguments& arguments) {
    using Field = Unit<FieldBytes>;
    const arrays::RunArrays& runs = arguments.runs;
    const i64 count = arrays::read<i64>(runs.count) * runs.fields;
    for (i64 first = 0; first < count; first += threads * in_flight) {
      Field held[in_flight];
      u8* places[in_flight];
      RJ_UNROLL
      for (int i = 0; i < in_flight; ++i) {
        const i64 index = lesser<i64>(first + i * threads + threadIdx.x, count - 1);
        const i64 run = index / runs.fields;
        u8* field = runs.x.data + (index - run * runs.fields) * runs.x.field_stride;
        const auto offset = arrays::read<i64>(runs.offsets.data + run * runs.offsets.stride);
        held[i] = arrays::read<Field>(field + offset * runs.x.stride);
        places[i] = field + run * runs.x.stride;
      }
      ptx::sync_block();
      RJ_UNROLL
      for (int i = 0; i < in_flight; ++i) arrays::write(places[i], held[i]);
    }
  }
};

}  // namespace rudajit::cuda
