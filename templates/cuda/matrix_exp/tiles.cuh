// matrix_exp of large matrices on a GPU. The working matrices are in global memory, and blocks share out the tiles of
// each step.
#pragma once

#include "cuda/matrix_exp/patch.cuh"
#include "cuda/matrix_exp/steps.cuh"

namespace rudajit::expm {

template <class Stored, class Layout, class Compute, int Tile>
class Tiles {
  using K = Kind<Stored, Layout, Compute>;
  using Float = typename K::Float;
  using Entry = EntryOf<K>;
  struct Geometry {
    static constexpr TileShape shape{entry_type<K>, Tile, RJ_SM};
  };
  using Own = Seat<K, Geometry>;
  using Run = typename Own::Run;
  using S = Step<Float>;
  using Ticket = typename Progress<Float>::Ticket;

  static constexpr int depth = Geometry::shape.depth();
  static constexpr int ring = Geometry::shape.ring();
  static constexpr int left_pitch = Geometry::shape.pitch(depth);
  static constexpr int right_pitch = Geometry::shape.pitch(Tile);
  static constexpr int left_entries = Geometry::shape.left_entries();
  static constexpr int stage_entries = Geometry::shape.stage_entries();
  static constexpr int per_access = entry_type<K>.per_access();

 public:
  using Arguments = TilesArguments;
  static constexpr int threads = Geometry::shape.threads();
  static constexpr int blocks_per_sm = Geometry::shape.blocks_per_sm();

  static RJ_FN void run(const Arguments& arguments) {
    const u32 bench = blockIdx.x % arguments.benches;
    u8* const shared = ptx::shared_memory();
    auto& header = *reinterpret_cast<Header*>(shared);
    const auto scratch = [&]() RJ_LAMBDA { return arguments.scratch + header.bench_start; };
    const auto progress = [&]() RJ_LAMBDA { return reinterpret_cast<Progress<Float>*>(scratch()); };
    if (threadIdx.x == 0) header.bench_start = bench * arguments.bench_bytes;
    if (arguments.resets) {
      if (threadIdx.x == 0) progress()->reset(bench);
      return;
    }
    const int tiles = arguments.tiles_across * arguments.tiles_across;
    for (;;) {
      if (threadIdx.x == 0) header.ticket = progress()->draw(tiles);
      ptx::sync_block();
      if (header.ticket.step.kind == S::end) return;
      const Tiles worker(arguments, scratch(), header.ticket.tile);
      Float measured;
      if (header.ticket.step.kind == S::line_norm) {
        measured = worker.seat_.template total<true>(worker.line_norm(header.ticket.tile, tiles), header.partial_sums);
      } else {
        const Float own = worker.work(header.ticket.step, reinterpret_cast<Entry*>(shared + TileShape::header_bytes));
        measured = worker.seat_.total(own, header.partial_sums);
      }
      if (threadIdx.x == 0) progress()->finish(header.ticket, measured, tiles, arguments);
    }
  }

 private:
  struct Header {
    Ticket ticket;
    i64 bench_start;  ///< a product leaves no registers for it
    Float partial_sums[threads / warp_size];
  };
  static_assert(sizeof(Header) <= TileShape::header_bytes && threads > warp_size);

  RJ_FN Tiles(const Arguments& arguments, u8* scratch, u32 tile)
      : batch_(arguments.batch),
        seat_(threadIdx.x),
        matrices_(reinterpret_cast<Entry*>(scratch + arguments.matrices_offset)),
        pitch_(arguments.tiles_across * Tile),
        top_(tile / arguments.tiles_across * Tile),
        side_(tile % arguments.tiles_across * Tile) {}

  [[nodiscard]] RJ_FN Entry* at(int slot, int row, int column) const {
    return matrices_ + ((i64{slot} * pitch_ + row) * pitch_ + column);
  }
  [[nodiscard]] RJ_FN Run& run_of(int slot, int i, int j) const {
    return Own::run_from(seat_.first_entry(at(slot, top_, side_), pitch_), pitch_, i, j);
  }

  /// In place of a tile, each warp takes some whole rows.
  [[nodiscard]] RJ_FN Float line_norm(int tile, int tiles) const {
    constexpr int warps = threads / warp_size;
    Float largest = 0;
    RJ_LOOP
    for (i64 row = i64{tile} * warps + threadIdx.x / warp_size; row < batch_.order; row += i64{tiles} * warps) {
      Float sum = 0;
      RJ_UNROLL_BY(8)
      for (int column = threadIdx.x % warp_size; column < batch_.order; column += warp_size) {
        sum += sum_of_magnitudes(*at(0, row, column));
      }
      largest = greater(largest, cuda::across_lanes(sum));
    }
    return largest;
  }

  /// Returns the thread's sum of squares.
  RJ_FN Float work(const S& step, Entry* stages) const {
    if (step.kind == S::multiply) return multiply(step, stages);
    Squares<Float> squares;
    if (step.kind == S::load) {
      const Place<K> place(batch_, batch_.in, step.matrix);
      sweep<1, 8>(
          [&](int row, int column) RJ_LAMBDA {
            const bool inside = row < batch_.order && column < batch_.order;
            return Pack<Entry, 1>{{inside ? load_entry(batch_.in, place, row, column) : Entry{}}};
          },
          [&](int row, int column, const Pack<Entry, 1>& entry) RJ_LAMBDA {
            *reinterpret_cast<Pack<Entry, 1>*>(at(0, row, column)) = entry;
            squares.add(0, entry.at[0]);
          });
    } else if (step.kind == S::store) {
      const Place<K> place(batch_, batch_.out, step.matrix);
      sweep<1, 8>(reader(step.product.left), [&](int row, int column, const Pack<Entry, 1>& entry) RJ_LAMBDA {
        if (row < batch_.order && column < batch_.order) store_entry(batch_.out, place, row, column, entry.at[0]);
      });
    } else if (step.kind == S::scale) {
      sweep<1, 1>(reader(0), [&](int row, int column, Pack<Entry, 1> entry) RJ_LAMBDA {
        scale_by(entry.at[0], step.factor);
        *at(0, row, column) = entry.at[0];
        squares.add(0, entry.at[0]);
      });
    } else {
      with_degree<Float>(step.degree, [&](auto degree) RJ_LAMBDA { mix<decltype(degree)::value>(step.factor); });
    }
    return squares.total();
  }

  [[nodiscard]] RJ_FN auto reader(int slot) const {
    return [this, slot](int row, int column)
               RJ_LAMBDA { return *reinterpret_cast<Pack<Entry, 1>*>(at(slot, row, column)); };
  }

  /// Goes over the tile in rows, `Width` entries to a thread, with up to `Burst` reads in flight.
  template <int Width, int Burst, class Read, class Write>
  RJ_FN void sweep(const Read& read, const Write& write) const {
    constexpr int rounds = Tile * Tile / Width / threads;
    constexpr int burst = rounds % Burst == 0 ? Burst : (rounds % 3 == 0 ? 3 : 1);
    const auto row = [&](u32 round) RJ_LAMBDA { return top_ + (round * threads + threadIdx.x) / (Tile / Width); };
    const auto column = [&](u32 round)
                            RJ_LAMBDA { return side_ + (round * threads + threadIdx.x) % (Tile / Width) * Width; };
    RJ_LOOP
    for (int first = 0; first < rounds; first += burst) {
      decltype(read(0, 0)) values[burst];
      RJ_UNROLL
      for (int i = 0; i < burst; ++i) values[i] = read(row(first + i), column(first + i));
      RJ_UNROLL
      for (int i = 0; i < burst; ++i) write(row(first + i), column(first + i), values[i]);
    }
  }

  template <int Degree>
  RJ_FN void mix(Float scale) const {
    using Mix = Mixer<Degree, Float>;
    const Mix mixer(scale);
    struct Runs {
      Run slots[5];
    };
    sweep<Own::run, 2>(
        [&](int row, int column) RJ_LAMBDA {
          Runs runs;
          RJ_UNROLL
          for (int k = 0; k < Mix::powers; ++k) runs.slots[k] = *reinterpret_cast<Run*>(at(k, row, column));
          return runs;
        },
        [&](int row, int column, Runs& runs) RJ_LAMBDA {
          Own::mix(mixer, runs.slots, row - column);
          RJ_UNROLL
          for (int t = 0; t < Mix::terms; ++t) *reinterpret_cast<Run*>(at(t, row, column)) = runs.slots[t];
        });
  }

  /// Starts to copy `Height` rows of `Width` entries.
  template <int Height, int Width, int Pitch>
  RJ_FN void fetch(Entry* to, const Entry* from) const {
    constexpr u32 across = Width / per_access;
    RJ_UNROLL
    for (u32 first = 0; first < Height * across; first += threads) {
      const u32 index = first + threadIdx.x;
      const u32 row = index / across;
      const u32 column = index % across * per_access;
      if (first + threads <= Height * across || index < Height * across) {
        ptx::copy_async(to + row * Pitch + column, from + (row * pitch_ + column));
      }
    }
  }

  RJ_FN Float multiply(const S& step, Entry* stages) const {
    const Entry* a = at(step.product.left, top_, 0);
    const Entry* b = at(step.product.right, 0, side_);
    const int chunks = divide_up(batch_.order, int{depth});
    const auto fetch_chunk = [&](int chunk, int stage) RJ_LAMBDA {
      if (chunk < chunks) {
        fetch<Tile, depth, left_pitch>(stages + stage * stage_entries, a);
        fetch<depth, Tile, right_pitch>(stages + stage * stage_entries + left_entries, b);
        a += depth;
        b += depth * pitch_;
      }
      ptx::copy_commit();
    };

    // After a dominant term on the diagonal, the small ones would be rounded away, so it is added last.
    const bool defers = top_ == side_;
    typename Own::Patch sums;
    seat_.clear(sums);
    RJ_UNROLL
    for (int chunk = 0; chunk < ring - 1; ++chunk) fetch_chunk(chunk, chunk);
    RJ_LOOP
    for (int chunk = 0, stage = 0, spare = ring - 1; chunk < chunks; ++chunk) {
      ptx::copy_wait<ring - 2>();
      ptx::sync_block();
      fetch_chunk(chunk + ring - 1, spare);
      Entry* const operands = stages + stage * stage_entries;
      if (const u32 row = chunk * depth - top_; defers && row < Tile) {
        if (threadIdx.x < depth) operands[(row + threadIdx.x) * left_pitch + threadIdx.x] = {};
        ptx::sync_block();
      }
      RJ_UNROLL
      for (int i = 0; i < depth; i += Own::step) {
        seat_.template multiply<left_pitch, right_pitch>(sums, operands + i, operands + left_entries + i * right_pitch);
      }
      spare = stage;
      stage = stage + 1 == ring ? 0 : stage + 1;
    }
    ptx::copy_wait<0>();
    if (defers) {
      seat_.for_runs([&](int i, int j, int row, int /*column*/) RJ_LAMBDA {
        Own::add_multiples(sums[i][j], *at(step.product.left, top_ + row, top_ + row),
                           run_of(step.product.right, i, j));
      });
    }
    return finish(step, sums);
  }

  RJ_FN Float finish(const S& step, typename Own::Patch& sums) const {
    const Product product = step.product;
    // Adds the slot to `factor` times the sums. All its loads come before any store, so that they overlap.
    const auto add = [&](int slot, Float factor) RJ_LAMBDA {
      seat_.for_runs([&](int i, int j, int /*row*/, int /*column*/) RJ_LAMBDA {
        Run run = run_of(slot, i, j);
        RJ_UNROLL
        for (int e = 0; e < Own::run; ++e) add_multiple(run.at[e], sums[i][j].at[e], factor);
        sums[i][j] = run;
      });
    };
    const auto store = [&](int slot) RJ_LAMBDA {
      seat_.for_runs([&](int i, int j, int /*row*/, int /*column*/) RJ_LAMBDA { run_of(slot, i, j) = sums[i][j]; });
    };
    if (product.mode >= Product::adds) add(product.to, 1);
    store(product.to);
    if (product.mode == Product::feeds) {
      add(outer, step.factor);
      store(outer);
    }
    return seat_.own_squares(sums);
  }

  const Batch& batch_;
  Own seat_;
  Entry* matrices_;
  int pitch_;
  int top_;
  int side_;
};

}  // namespace rudajit::expm
