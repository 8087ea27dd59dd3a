// A flip is a copy with some strides negated. These are its three forms.
#pragma once

#include "common/arrays/arguments.hpp"
#include "cuda/arrays/words.cuh"

namespace rudajit::cuda {

/// Each thread moves some words. A word may hold several elements, whose order it reverses.
template <int WordBytes, int ElementBytes, int Rank, bool Wide, bool Swaps>
struct FlipWords {
  using Arguments = arrays::FlipWordsArguments<Rank>;
  using Word = Unit<WordBytes>;
  using Index = Choose<Wide, u64, u32>;
  using Offset = Choose<Wide, i64, i32>;
  static constexpr int threads = arrays::block_threads;
  static constexpr int blocks_per_sm = Swaps ? 2 : 4;
  static constexpr int in_flight = arrays::words_a_thread(WordBytes);

  static RJ_FN Word reversed(Word word) {
    if constexpr (ElementBytes >= WordBytes) {
      return word;
    } else if constexpr (WordBytes == 2) {
      return ptx::permute(word, 0, 0x01);
    } else {
      constexpr int count = WordBytes / 4;
      constexpr int group = greater(1, ElementBytes / 4);
      Word result;
      RJ_UNROLL
      for (int i = 0; i < count; ++i) {
        const u32 part = word.word[i ^ (count - group)];
        result.word[i] = ElementBytes >= 4 ? part : ptx::permute(part, 0, ElementBytes == 1 ? 0x0123 : 0x1032);
      }
      return result;
    }
  }

  static RJ_FN void run(const Arguments& arguments) {
    const arrays::Axis* axes = arguments.axes.axis;
    const auto words = static_cast<Index>(arguments.words);
    const Index first = static_cast<Index>(blockIdx.x) * (threads * in_flight) + threadIdx.x;
    arrays::Offsets<Offset> at[in_flight];
    Word forth[in_flight];
    Word back[in_flight];
    RJ_UNROLL
    for (int i = 0; i < in_flight; ++i) {
      Index index = lesser<Index>(first + i * threads, words - 1);
      RJ_UNROLL
      for (int axis = 0; axis < Rank - 1; ++axis) at[i].add(axes[axis].size.divide(index), axes[axis]);
      at[i].add(index, axes[Rank - 1]);
      forth[i] = *reinterpret_cast<const Word*>(arguments.ends.in + at[i].in);
      if constexpr (Swaps) back[i] = *reinterpret_cast<const Word*>(arguments.ends.out + at[i].out);
    }
    RJ_UNROLL
    for (int i = 0; i < in_flight; ++i) {
      if (first + i * threads >= words) break;
      *reinterpret_cast<Word*>(arguments.ends.out + at[i].out) = reversed(forth[i]);
      if constexpr (Swaps) *reinterpret_cast<Word*>(arguments.ends.in + at[i].in) = reversed(back[i]);
    }
  }
};

/// For dense arrays whose rows line up with no word, such as RGB. A tile is a stretch of the input that lands on a
/// stretch of the output, and all tiles permute their bytes alike. So a thread works out once where its grains come
/// from, and global memory sees whole words only.
template <int GrainBytes>
struct FlipTiles {
  using Arguments = arrays::FlipTilesArguments;
  using Grain = Unit<GrainBytes>;
  static constexpr int threads = arrays::block_threads;
  static constexpr int blocks_per_sm = arrays::flip_tile_blocks;
  static constexpr int grains = arrays::flip_tile_bytes / GrainBytes / threads;
  static constexpr int stages = 4;
  static constexpr int stage_bytes = arrays::flip_tile_bytes + word_bytes;
  static_assert((stages + 1) * stage_bytes == arrays::flip_tile_shared_bytes);

  struct Move {
    const u8* from;
    u8* to;
    int bytes;
  };

  /// In a swap, a tile makes two moves in a row.
  static RJ_FN Move move_at(const Arguments& arguments, u32 turn) {
    const bool swaps = arguments.ends.swaps;
    const u32 tile = blockIdx.x + (swaps ? turn / 2 : turn) * gridDim.x;
    if (tile >= arguments.tiles.count) return {arguments.ends.out, arguments.ends.out, 0};
    const arrays::Offsets<> at = arguments.tiles.axes.offsets(tile);
    const int bytes = static_cast<int>(arguments.tiles.size_of(tile));
    u8* in = arguments.ends.in + at.in - (arguments.reversed ? bytes : 0);
    u8* out = arguments.ends.out + at.out;
    return swaps && turn % 2 == 1 ? Move{out, in, bytes} : Move{in, out, bytes};
  }

  static RJ_FN void fetch(const Arguments& arguments, u32 turn, u8* shared) {
    const Move move = move_at(arguments, turn);
    const int lead = misalignment(move.from);
    stage_words<threads>(shared + turn % stages * stage_bytes, move.from - lead, lead + move.bytes, arguments.low,
                         arguments.high);
    ptx::copy_commit();
  }

  static RJ_FN void send(const Move& move, const u8* staged) {
    const int thread = static_cast<int>(threadIdx.x);
    const int head = lesser(move.bytes, -misalignment(move.to) & (word_bytes - 1));
    const int body_end = head + (move.bytes - head) / word_bytes * word_bytes;
    RJ_UNROLL
    for (int i = 0; i < arrays::flip_tile_bytes / word_bytes / threads; ++i) {
      const int at = head + (i * threads + thread) * word_bytes;
      if (at < body_end) *reinterpret_cast<Words<4>*>(move.to + at) = *reinterpret_cast<const Words<4>*>(staged + at);
    }
    const int at = thread < word_bytes ? thread : body_end + thread - word_bytes;
    if (at < (thread < word_bytes ? head : move.bytes)) move.to[at] = staged[at];
  }

  static RJ_FN void run(const Arguments& arguments) {
    u8* shared = ptx::shared_memory();
    RJ_LOOP
    for (u32 turn = 0; turn < stages - 1; ++turn) fetch(arguments, turn, shared);

    const int first = static_cast<int>(threadIdx.x) * GrainBytes;
    int sources[grains];
    RJ_UNROLL
    for (int i = 0; i < grains; ++i) {
      const u32 byte = first + i * threads * GrainBytes;
      sources[i] = arguments.first_source + static_cast<int>(arguments.within.offsets(byte).in);
    }

    RJ_LOOP
    for (u32 turn = 0;; ++turn) {
      const Move move = move_at(arguments, turn);
      if (move.bytes == 0) break;
      // A swap overwrites what its second move reads.
      if (arguments.ends.swaps) ptx::copy_wait<stages - 3>();
      ptx::copy_wait<stages - 2>();
      ptx::sync_block();
      fetch(arguments, turn + stages - 1, shared);

      // A short tile that runs backwards is the top of a whole one.
      const int missing = arguments.reversed ? static_cast<int>(arguments.tiles.size) - move.bytes : 0;
      const u8* from = shared + turn % stages * stage_bytes + misalignment(move.from) - missing;
      u8* to = shared + stages * stage_bytes + misalignment(move.to);
      constexpr int batch = 8;
      RJ_UNROLL
      for (int start = 0; start < grains; start += batch) {
        Grain held[batch] = {};
        const auto place = [&](int i) { return first + (start + i) * threads * GrainBytes; };
        RJ_UNROLL
        for (int i = 0; i < batch; ++i) {
          if (place(i) < move.bytes) held[i] = *reinterpret_cast<const Grain*>(from + sources[start + i]);
        }
        RJ_UNROLL
        for (int i = 0; i < batch; ++i) *reinterpret_cast<Grain*>(to + place(i)) = held[i];
      }
      ptx::sync_block();
      send(move, to);
    }
    ptx::copy_wait<0>();
  }
};

/// For an input that runs along the output's second axis: a block transposes a square in shared memory.
template <int WordBytes>
struct FlipTransposed {
  using Arguments = arrays::BlocksArguments;
  using Word = Unit<WordBytes>;
  static constexpr int threads = arrays::block_threads;
  static constexpr int blocks_per_sm = 4;
  static constexpr int side = arrays::transposed_side(WordBytes);
  static constexpr int pitch = arrays::transposed_pitch(WordBytes);

  static RJ_FN void run(const Arguments& arguments) {
    auto* square = reinterpret_cast<Word*>(ptx::shared_memory());
    const arrays::BlockPlace place(arguments, u32{blockIdx.x});
    const arrays::Axis& fast = arguments.inner[0];
    const arrays::Axis& slow = arguments.inner[1];
    const int near = static_cast<int>(threadIdx.x % side);
    const int far = static_cast<int>(threadIdx.x / side);
    constexpr int apart = threads / side;

    Word words[side / apart];
    const u8* from = place.in + lesser(near, place.rows - 1) * slow.in;
    RJ_UNROLL
    for (int i = 0; i < side / apart; ++i) {
      words[i] = *reinterpret_cast<const Word*>(from + lesser(far + i * apart, place.columns - 1) * fast.in);
    }
    RJ_UNROLL
    for (int i = 0; i < side / apart; ++i) square[(far + i * apart) * pitch + near] = words[i];
    ptx::sync_block();
    if (near >= place.columns) return;
    RJ_UNROLL
    for (int i = 0; i < side / apart; ++i) {
      if (const int row = far + i * apart; row < place.rows) {
        *reinterpret_cast<Word*>(place.out + row * slow.out + near * fast.out) = square[near * pitch + row];
      }
    }
  }
};

}  // namespace rudajit::cuda
