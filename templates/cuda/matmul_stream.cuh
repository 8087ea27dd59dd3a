// Matmul for a few rows of x, in one launch, bound by how fast the weights stream in.
//
// A block takes a run of tiles and `Rows` rows of x. It holds a panel of x in shared memory, and cuts the panel's
// steps of all its tiles, end to end, into an equal run for each warp. Weights go straight to registers. A warp leaves
// its sums for a tile in slot tile + warp, which no other such pair has, and the block adds the slots up in order.
#pragma once

#include "cuda/activations.cuh"
#include "cuda/stream_sums.cuh"

namespace rudajit::cuda {

template <class Format, class Operand, int Rows, bool ScaleSums, bool Rough, int Warps, int BlocksPerSm>
struct MatmulStream {
  static_assert((Rows & (Rows - 1)) == 0, "rows must be a power of two");
  static_assert(!ScaleSums || Format::layout.family != Family::floats, "plain floats have no scales");

  using Arguments = StreamArguments;
  using Step = Decoder<Format>;
  static constexpr int threads = Warps * warp_size;
  static constexpr int blocks_per_sm = BlocksPerSm;
  static constexpr int operand_bytes = sizeof(typename Operand::Storage);
  static constexpr StreamShared shared{Step::layout, Rows, Warps, operand_bytes};
  static constexpr int step_bytes = Step::layout.bytes;
  static constexpr int slot_values = Rows * tile_rows;

  static RJ_FN auto make_sums(int lane) {
    if constexpr (same_type<Operand, types::float32>) {
      return FloatSums<Format, Rows>{lane};
    } else if constexpr (ScaleSums) {
      return LevelSums<Format, Operand, Rows>{lane};
    } else {
      return WeightSums<Format, Operand, Rows, Rough>{lane};
    }
  }

  /// The block's tiles, and the steps of them that are in shared memory.
  struct Panel {
    const u8* weights;
    int tiles;
    int all_steps;
    int first_step;
    int steps;

    [[nodiscard]] RJ_FN int share() const { return divide_up(tiles * steps, Warps); }
  };

  /// Where a warp is in its run of one panel.
  struct Cursor {
    RJ_FN Cursor(const Panel& panel, int warp)
        : tile(warp * panel.share() / panel.steps),
          step(warp * panel.share() - tile * panel.steps),
          left(lesser(panel.share(), panel.tiles * panel.steps - warp * panel.share())),
          weights(panel.weights + (i64{tile} * panel.all_steps + panel.first_step + step) * step_bytes),
          steps(panel.steps),
          skipped(panel.all_steps - panel.steps) {}

    /// `ahead` is at most a tile's steps in the panel.
    [[nodiscard]] RJ_FN const u8* peek(int ahead) const {
      return weights + i64{step + ahead >= steps ? ahead + skipped : ahead} * step_bytes;
    }

    /// Stays on the last step, so that no load needs a condition, which would keep its old registers alive.
    RJ_FN void advance() {
      if (--left > 0) weights = peek(1);
      if (++step == steps) step = 0;
    }

    int tile;  ///< that the run starts in
    int step;  ///< within the panel
    int left;
    const u8* weights;
    int steps;
    int skipped;  ///< a tile's steps outside the panel
  };

  static RJ_FN void load_panel(const MatmulOperands& operands, const Panel& panel, Words<4>* to) {
    constexpr int values = 16 / operand_bytes;
    constexpr int per_row = step_columns / values;
    const int count = panel.steps * per_row * Rows;
    with_activations<Operand, 4>(operands, [&](const auto& read, auto unroll) {
      RJ_LOOP
      for (int first = static_cast<int>(threadIdx.x); first < count; first += unroll * threads) {
        Words<4> vectors[unroll];
        RJ_UNROLL
        for (int j = 0; j < unroll; ++j) {
          const u32 i = first + j * threads;
          const int column = (panel.first_step + i / (per_row * Rows)) * step_columns + i % 4 * span_values +
                             i / (4 * Rows) % (per_row / 4) * values;
          vectors[j] = read(blockIdx.y * Rows + i / 4 % Rows, first + j * threads < count ? column : operands.weight.width);
        }
        RJ_UNROLL
        for (int j = 0; j < unroll; ++j) {
          if (first + j * threads < count) to[first + j * threads] = vectors[j];
        }
      }
    });
  }

  /// The sum of output `index`, which counts [tile][row of x][weight row], over the warps that had a part in it.
  static RJ_FN float add_slots(const Panel& panel, const float* slots, int index) {
    const int tile = index / slot_values;
    const int last = ((tile + 1) * panel.steps - 1) / panel.share();
    float sum = 0;
    for (int warp = tile * panel.steps / panel.share(); warp <= last; ++warp) sum += slots[warp * slot_values + index];
    return sum;
  }

  static RJ_FN void run(const Arguments& arguments) {
    const MatmulOperands& operands = arguments.operands;
    u8* codebook = ptx::shared_memory();
    auto* slots = reinterpret_cast<float*>(codebook + shared.codebook_bytes);
    float* totals = slots + shared.partial_bytes / 4;
    auto* x = reinterpret_cast<Words<4>*>(totals + shared.total_bytes / 4);
    const int lane = static_cast<int>(threadIdx.x) % warp_size;
    const int warp = ptx::shuffle(static_cast<int>(threadIdx.x) / warp_size, 0);  // tells the compiler that lanes agree

    const int block = static_cast<int>(blockIdx.x);
    const int first_tile = block * arguments.block_tiles + lesser(block, arguments.longer_blocks);
    Panel panel{};
    panel.all_steps = operands.weight.steps();
    panel.weights = operands.weight.data + i64{first_tile} * panel.all_steps * step_bytes;
    panel.tiles = arguments.block_tiles + (block < arguments.longer_blocks ? 1 : 0);

    RJ_LOOP
    for (; panel.first_step < panel.all_steps; panel.first_step += arguments.panel_steps) {
      panel.steps = lesser(arguments.panel_steps, panel.all_steps - panel.first_step);
      Cursor cursor(panel, warp);
      const int ahead = lesser(arguments.prefetch_steps, panel.steps);

      // Weights do not depend on earlier launches, so they start to come in while those still run.
      Step even;
 Step odd;
 even.load(cursor.left > 0 ? cursor.weights : panel.weights, lane);
 if (cursor.left > 0) {
        const int first_steps = lesser(ahead, cursor.left);
        const int in_tile = lesser(first_steps, panel.steps - cursor.step);
        ptx::prefetch_range(cursor.weights, in_tile * step_bytes, lane);
        if (in_tile < first_steps)
          ptx::prefetch_range(cursor.peek(in_tile), (first_steps - in_tile) * step_bytes, lane);
      }
      if (panel.first_step == 0) {
        load_codebook<Format>(codebook, threads);
        ptx::wait_for_earlier_launches();
        ptx::admit_next_launch();
      }
      load_panel(operands, panel, x);
      ptx::sync_block();

      auto sums = make_sums(lane);
      float* slot = slots + (cursor.tile + warp) * slot_values;
      const Words<4>* lane_x = x + sums.first_vector();
      const auto multiply = [&](const Step& step, Step& next) {
        const Words<4>* step_x = lane_x + cursor.step * (shared.step_bytes / 16);
        if (cursor.left > ahead) ptx::prefetch_range(cursor.peek(ahead), step_bytes, lane);
        cursor.advance();
        next.load(cursor.weights, lane);
        sums.add(step, codebook, step_x);
        if (cursor.step == 0 || cursor.left == 0) {
          sums.flush(slot);
          slot += slot_values;
        }
      };
      RJ_LOOP
      while (cursor.left > 0) {
        multiply(even, odd);
        if (cursor.left == 0) break;
        multiply(odd, even);
      }
      ptx::sync_block();

      const bool last_panel = panel.first_step + panel.steps == panel.all_steps;
      RJ_LOOP
      for (int i = static_cast<int>(threadIdx.x); i < panel.tiles * slot_values; i += threads) {
        const float sum = add_slots(panel, slots, i) + (panel.first_step == 0 ? 0.0F : totals[i]);
        const int row = static_cast<int>(blockIdx.y) * Rows + i / tile_rows % Rows;
        const int column = (first_tile + i / slot_values) * tile_rows + i % tile_rows;
        if (!last_panel) {
          totals[i] = sum;
        } else if (row < operands.rows && column < operands.weight.rows) {
          operands.out.store(row, column, sum + operands.bias_at(column));
        }
      }
    }
  }
};

}  // namespace rudajit::cuda
