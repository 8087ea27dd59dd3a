// The gated delta rule token by token, in f32. A block keeps 32 columns of one state in registers: a thread has four
// columns of a sixteenth of the rows.
//
// Both sums of a token come from the state before it, so a token takes one barrier:
//   u = beta (v - decay S'k);  out = decay S'q + (q.k) u;  S = decay S + k u'
#pragma once

#include "cuda/delta_rule/layout.hpp"
#include "cuda/delta_rule/sequence.cuh"
#include "cuda/values.cuh"

namespace rudajit::cuda {

/// Chunk tokens are fetched at a time.
template <class Type, int K, int V, int Chunk>
struct DeltaSteps {
  using Arguments = delta_rule::Call;
  static constexpr int threads = delta_steps_threads;
  static constexpr int warps = threads / warp_size;
  static constexpr int columns = delta_steps_columns;
  static constexpr int key_width = round_up(K, 64);
  static constexpr int rows = key_width / 16;
  static constexpr int blocks_per_sm = Chunk > warps ? 2 : K <= 128 ? 5 : 3;
  static_assert(Chunk % warps == 0);

  using Four = Floats<4>;
  struct Token {
    Four key[key_width / 4];
    Four query[key_width / 4];
    Four value[columns / 4];
    float decay;
    float beta;
    float overlap;  ///< q.k
  };
  struct Shared {
    Token tokens[Chunk];
    Four sums[2][warps][2][columns / 4];  ///< by the token's parity; S'k, then S'q
  };
  static_assert(sizeof(Shared) == delta_steps_shared_bytes(K, Chunk));

  static RJ_FN void run(const Arguments& call) {
    constexpr int slices = divide_up(V, columns);
    const int thread = static_cast<int>(threadIdx.x);
    const int lane = thread % warp_size;
    const int first_column = static_cast<int>(blockIdx.x % slices) * columns;
    const int head = static_cast<int>(blockIdx.x / slices % call.value_heads());
    auto& shared = *reinterpret_cast<Shared*>(ptx::shared_memory());
    ptx::admit_next_launch();
    ptx::wait_for_earlier_launches();
    const delta_rule::Sequence sequence =
        checked_sequence(call, static_cast<int>(blockIdx.x / slices / call.value_heads()));
    if (call.is_chunked(sequence)) return;
    if (sequence.kind != delta_rule::Sequence::Kind::good) {
      if (first_column + lane < V) call.fill<Type>(sequence, head, K, first_column + lane, thread / warp_size, warps);
      return;
    }

    const int row = thread / 8 * rows;
    const int column = first_column + thread % 8 * 4;
    Four state[rows] = {};
    if (call.initial.data != nullptr) move<false>(call.initial.of(sequence.initial_row, 0, head), row, column, state);
    for (int done = 0, stop = 0;; ++done) {
      RJ_LOOP
      for (; stop < call.stops.count && lesser(call.stops[stop].tokens, sequence.length) == done; ++stop) {
        move<true>(call.results.of(sequence.result_row, call.stops[stop].slot, head), row, column, state);
      }
      if (done == sequence.length) return;
      if (done % Chunk == 0) {
        if (done > 0) ptx::sync_block();
        const delta_rule::Span rest{sequence.batch, sequence.first + done, sequence.length - done};
        if (thread / warp_size < rest.length) fetch(call, rest, head, first_column, shared.tokens);
        ptx::sync_block();
      }
      const Token& token = shared.tokens[done % Chunk];
      auto& sums = shared.sums[done % 2];
      recall(state, token, sums[thread / warp_size]);
      ptx::sync_block();
      update(state, token, sums);
      if (thread / warp_size == done % warps && first_column + lane < V) {
        *call.out.of<Type>(sequence, head).template at<Type>(done, first_column + lane) =
            Type::narrow(output(token, sums, lane));
      }
    }
  }

  /// A thread's share of a state, to or from memory: in 16 bytes where either axis allows it.
  template <bool Stores>
  static RJ_FN void move(const Matrix& matrix, int row, int column, Four (&state)[rows]) {
    const auto exchange = [](auto& held, float* at) {
      auto& stored = *reinterpret_cast<decltype(&held)>(at);
      (Stores ? stored : held) = Stores ? held : stored;
    };
    const auto runs_along = [&](i64 stride, i64 other_stride, int size) {
      return size % 4 == 0 && stride == 1 && other_stride % 4 == 0 && reinterpret_cast<u64>(matrix.data) % 16 == 0;
    };
    const auto inside = [&](int i, int j) {
      return (K == key_width || row + i < K) && (V % columns == 0 || column + j < V);
    };
    float* first = matrix.at<types::float32>(row, column);
    if (runs_along(matrix.column_stride, matrix.row_stride, V)) {
      RJ_UNROLL
      for (int i = 0; i < rows; ++i, first += matrix.row_stride) {
        if (inside(i, 0)) exchange(state[i], first);
      }
    } else if (runs_along(matrix.row_stride, matrix.column_stride, K)) {
      RJ_UNROLL
      for (int n = 0; n < rows; ++n) {
        const int i = n / 4 * 4;
        const int j = n % 4;
        Four turned{state[i].value[j], state[i + 1].value[j], state[i + 2].value[j], state[i + 3].value[j]};
        if (inside(i, j)) exchange(turned, first + j * matrix.column_stride + i);
        RJ_UNROLL
        for (int r = 0; r < 4; ++r) state[i + r].value[j] = turned.value[r];
      }
    } else {
      RJ_UNROLL
      for (int i = 0; i < rows; ++i, first += matrix.row_stride) {
        RJ_UNROLL
        for (int j = 0; j < 4; ++j) {
          if (inside(i, j)) exchange(state[i].value[j], first + j * matrix.column_stride);
        }
      }
    }
  }

  /// A warp takes every fourth token. Past the end it takes the last again, so that no branch holds up the loads.
  static RJ_FN void fetch(const Arguments& call, const delta_rule::Span& span, int head, int first_column,
                          Token (&tokens)[Chunk]) {
    constexpr int each = key_width / warp_size;
    const int lane = static_cast<int>(threadIdx.x) % warp_size;
    const int warp = static_cast<int>(threadIdx.x) / warp_size;
    struct {
      float query[each];
      float key[each];
      float value;
      float g;
      float beta;
    } loaded[Chunk / warps];
    RJ_UNROLL
    for (int n = 0; n < Chunk / warps; ++n) {
      const int t = lesser(n * warps + warp, span.length - 1);
      RJ_UNROLL
      for (int i = 0; i < each; ++i) {
        const int at = i * warp_size + lane;
        loaded[n].query[i] = at < K ? call.q.of<Type>(span, call.key_head_of(head)).load(t, at) : 0;
        loaded[n].key[i] = at < K ? call.k.of<Type>(span, call.key_head_of(head)).load(t, at) : 0;
      }
      loaded[n].value = call.v.of<Type>(span, head).load(t, lesser(first_column + lane, V - 1));
      loaded[n].g = call.g.of(span).load(t, head);
      loaded[n].beta = call.beta.of(span).load(t, head);
    }
    RJ_UNROLL
    for (int n = 0; n < Chunk / warps; ++n) {
      const auto dot = [](const float (&a)[each], const float (&b)[each]) {
        float sum = 0;
        RJ_UNROLL
        for (int i = 0; i < each; ++i) sum += a[i] * b[i];
        return across_lanes(sum);
      };
      const auto& from = loaded[n];
      float query_scale = call.scale;
      float key_scale = 1;
      if (call.normalize) {
        query_scale *= rsqrtf(dot(from.query, from.query) + delta_rule::norm_epsilon);
        key_scale = rsqrtf(dot(from.key, from.key) + delta_rule::norm_epsilon);
      }
      const float overlap = dot(from.query, from.key) * query_scale * key_scale;
      Token& token = tokens[n * warps + warp];
      RJ_UNROLL
      for (int i = 0; i < each; ++i) {
        token.query[i * 8 + lane / 4].value[lane % 4] = from.query[i] * query_scale;
        token.key[i * 8 + lane / 4].value[lane % 4] = from.key[i] * key_scale;
      }
      token.value[lane / 4].value[lane % 4] = from.value;
      if (lane == 0) {
        token.decay = decay_of(from.g);
        token.beta = from.beta;
        token.overlap = overlap;
      }
    }
  }

  /// Near 1, the hardware's exponential is off by up to 2 ulp, which thousands of equal tokens would multiply.
  static RJ_FN float decay_of(float g) {
    return fabsf(g) < 0x1p-5F ? 1 + g * (1 + g * (0.5F + g * (1.0F / 6 + g * (1.0F / 24)))) : expf(g);
  }

  /// This warp's share of S'k and S'q. Each round of shuffles halves the sums that a lane carries.
  static RJ_FN void recall(const Four (&state)[rows], const Token& token, Four (&sums)[2][columns / 4]) {
    const int thread = static_cast<int>(threadIdx.x);
    float own[8] = {};
    RJ_UNROLL
    for (int i = 0; i < rows; i += 4) {
      const Four key = token.key[(thread / 8 * rows + i) / 4];
      const Four query = token.query[(thread / 8 * rows + i) / 4];
      RJ_UNROLL
      for (int n = 0; n < 16; ++n) {
        own[n % 4] += key.value[n / 4] * state[i + n / 4].value[n % 4];
        own[4 + n % 4] += query.value[n / 4] * state[i + n / 4].value[n % 4];
      }
    }
    RJ_UNROLL
    for (int half = 4; half >= 2; half /= 2) {
      const bool upper = (thread & 4 * half) != 0;
      RJ_UNROLL
      for (int i = 0; i < half; ++i) {
        const float low = own[i];
        const float high = own[half + i];
        own[i] = (upper ? high : low) + ptx::shuffle_xor(upper ? low : high, 4 * half);
      }
    }
    float* to = &sums[thread / 16 % 2][thread % 8].value[thread / 8 % 2 * 2];
    to[0] = own[0];
    to[1] = own[1];
  }

  static RJ_FN void update(Four (&state)[rows], const Token& token, const Four (&sums)[warps][2][columns / 4]) {
    const int thread = static_cast<int>(threadIdx.x);
    const Four parts[warps] = {sums[0][0][thread % 8], sums[1][0][thread % 8], sums[2][0][thread % 8],
                               sums[3][0][thread % 8]};
    const float decay = token.decay;
    Four updates = token.value[thread % 8];
    RJ_UNROLL
    for (int j = 0; j < 4; ++j) {
      const float recalled = (parts[0].value[j] + parts[1].value[j]) + (parts[2].value[j] + parts[3].value[j]);
      updates.value[j] = token.beta * (updates.value[j] - decay * recalled);
    }
    RJ_UNROLL
    for (int i = 0; i < rows; i += 4) {
      const Four key = token.key[(thread / 8 * rows + i) / 4];
      RJ_UNROLL
      for (int n = 0; n < 16; ++n) {
        float& value = state[i + n / 4].value[n % 4];
        value = fmaf(key.value[n / 4], updates.value[n % 4], decay * value);
      }
    }
  }

  static RJ_FN float output(const Token& token, const Four (&sums)[warps][2][columns / 4], int column) {
    const auto total = [&](int kind) {
      const auto part = [&](int warp) { return sums[warp][kind][column / 4].value[column % 4]; };
      return token.decay * ((part(0) + part(1)) + (part(2) + part(3)));
    };
    return total(1) + token.overlap * token.beta * (token.value[column / 4].value[column % 4] - total(0));
  }
};

}  // namespace rudajit::cuda
