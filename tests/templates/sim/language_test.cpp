// CUDA C++'s built-ins. Each test runs on the simulator and on a real GPU, which proves the one by the other.
#include <doctest/doctest.h>

#include <array>
#include <bit>
#include <limits>

#include "support/cuda_snippet.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"

namespace rudajit::test {
namespace {

/// Of the expression in each of 32 lanes.
void check_lanes(const std::string& expression, int (*expected)(int lane)) {
  check_on_cuda({.statements = "out[t] = " + expression + ";"}, tabulate(32, expected));
}

}  // namespace

TEST_CASE("each thread of a three-dimensional grid knows its place") {
  const KernelTemplate& kernel = cuda_kernel(R"(struct Test {
    struct Arguments { unsigned* out; };
    static constexpr int threads = 64, blocks_per_sm = 1;
    static void run(const Arguments& a) {
      const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
      a.out[block * blockDim.x + threadIdx.x] = block * 1000 + threadIdx.x + gridDim.z * 100 + threadIdx.y;
    }
  };)");
  for (const Device& device : cuda_devices()) {
    const DeviceArray<std::uint32_t> out(device, 24 * 40);
    const std::uint32_t* pointer = out.data();
    device.backend().launch({.variant = {kernel, device.backend().target(), {}}, .grid = {2, 3, 4}, .threads = 40},
                            static_cast<const void*>(&pointer), {});
    CHECK(out.read() == tabulate(24 * 40, [](int i) { return (i / 40 * 1000) + (i % 40) + 400; }));
  }
}

TEST_CASE("shuffles") {
  check_lanes("__shfl_sync(~0U, t * 2, 31 - t)", [](int t) { return (31 - t) * 2; });
  check_lanes("__shfl_sync(~0U, t, 11, 8)", [](int t) { return (t / 8 * 8) + 3; });
  check_lanes("__shfl_up_sync(~0U, t, 3, 16)", [](int t) { return t % 16 < 3 ? t : t - 3; });
  check_lanes("__shfl_down_sync(~0U, t, 5, 8)", [](int t) { return t % 8 < 3 ? t + 5 : t; });
  check_lanes("__shfl_xor_sync(~0U, float(t), 6)", [](int t) { return t ^ 6; });
  check_lanes("__shfl_xor_sync(~0U, t, 8, 8)", [](int t) { return t & ~8; });
  check_lanes("__shfl_xor_sync(~0U, u64(t) << 30, 1) >> 30", [](int t) { return t ^ 1; });
  check_lanes("t % 2 ? __shfl_sync(0xaaaaaaaa, t, 5) : __shfl_xor_sync(0x55555555, t, 2)",
              [](int t) { return t % 2 == 1 ? 5 : t ^ 2; });
}

TEST_CASE("votes, also of a warp of which some lanes have ended") {
  check_lanes("__ballot_sync(~0U, t % 4 == 1)", [](int) { return 0x22222222; });
  check_lanes("__any_sync(~0U, t == 9) + 2 * __all_sync(~0U, t != 9) + 4 * __all_sync(~0U, t < 32)",
              [](int) { return 5; });
  check_on_cuda({.statements = "if (t % 32 >= 4) return; out[t] = __ballot_sync(~0U, true);"}, {15, 15, 15, 15});
}

TEST_CASE("a barrier orders static and dynamic shared memory, which each block has for itself") {
  const Snippet snippet{.statements = R"(
      __shared__ u32 words[96];
      static __shared__ u8 bytes[96];
      words[t] = 1000 * b + t;
      bytes[t] = t;
      shared[t] = b;
      const int count = __syncthreads_count(t % 3 == 0);
      out[b * 96 + t] = words[95 - t] + bytes[t ^ 1] + shared[(t + 40) % 96] + count + __syncthreads_and(t < 95) +
                        __syncthreads_or(t == 95);)",
                        .threads = 96,
                        .blocks = 7,
                        .shared_bytes = 96 * 4};
  check_on_cuda(snippet, tabulate(7 * 96, [](int i) { return (1001 * (i / 96)) + 95 - (i % 96) + (i % 96 ^ 1) + 33; }));
}

TEST_CASE("__syncwarp orders shared memory within a warp") {
  check_on_cuda({.statements = "shared[t] = t; __syncwarp(); out[t] = shared[31 - t];", .shared_bytes = 128},
                tabulate(32, [](int t) { return 31 - t; }));
}

TEST_CASE("atomics, in global and shared memory") {
  const Snippet snippet{.statements = R"(
      if (t == 0) shared[0] = 0;
      __syncthreads();
      atomicAdd(shared, t);
      atomicMax(out + 1, b * 64 + t);
      atomicMin(reinterpret_cast<int*>(out) + 2, -t);
      atomicOr(out + 3, 1U << t % 7);
      atomicInc(out + 4, 99);
      atomicDec(out + 5, 99);
      atomicSub(out + 6, 2);
      atomicXor(out + 7, t == 0 ? 1U << b : 0);
      atomicAdd(reinterpret_cast<float*>(out) + 8, 0.5F);
      if (atomicCAS(out + 9, 0, 7) == 0) atomicAdd(out + 10, 1);
      if (atomicExch(out + 11, 5) == 0) atomicAdd(out + 10, 1);
      __syncthreads();
      if (t == 0) atomicAdd(out, shared[0]);)",
                        .threads = 64,
                        .blocks = 5,
                        .shared_bytes = 4};
  check_on_cuda(snippet, {5 * 2016, 319, -63U, 127, 20, 80, -640U, 31, std::bit_cast<std::uint32_t>(160.F), 7, 2, 5});
}

TEST_CASE("a volatile flag and two fences order shared memory") {
  const Snippet snippet{.statements = R"(
      volatile u32* flag = shared;
      if (t == 0) *flag = 0;
      __syncthreads();
      if (t == 32) {
        shared[1] = 7;
        __threadfence_block();
        *flag = 1;
      } else if (t < 32) {
        while (*flag == 0) {}
        __threadfence_block();
        out[t] = shared[1];
      })",
                        .threads = 64,
                        .shared_bytes = 8};
  check_on_cuda(snippet, Words(32, 7));
}

TEST_CASE("blocks that poll for each other all get to run") {
  const Snippet snippet{.statements = R"(
      if (t == 0) {
        atomicAdd(out, 1);
        while (*static_cast<volatile u32*>(out) < gridDim.x) {}
      }
      __syncthreads();
      atomicAdd(out + 1, 1);)",
                        .blocks = 5};
  check_on_cuda(snippet, {5, 5 * 32});
}

TEST_CASE("integer intrinsics") {
  const Snippet snippet{.statements = R"(
      const u32 x = in[0], y = in[1];
      const u32 results[] = {__byte_perm(x, y, 0x7304), u32(__dp4a(int(x), int(y), 10)), __dp4a(x, y, 10U),
                             __funnelshift_r(x, y, 40), __funnelshift_l(x, y, 8), u32(__popc(x)), u32(__clz(y)),
                             u32(__ffs(y)), __brev(y), __umulhi(x, 256), u32(min(int(x), 3)), max(x, y)};
      for (int i = 0; i < 12; ++i) out[i] = results[i];)",
                        .in = {0xff030201, 0x07060504},
                        .threads = 1};
  check_on_cuda(snippet, {0x07ff0104, 10 + 4 + 10 + 18 - 7, 10 + 4 + 10 + 18 + (255 * 7), 0x04ff0302, 0x060504ff, 12, 5,
                          3, 0x20a060e0, 0xff, 0xff030201, 0xff030201});
}

TEST_CASE("floats round and saturate into integers") {
  using Limits = std::numeric_limits<float>;
  const auto floats = std::to_array({2.5F, 3.5F, -2.7F, 1e20F, -Limits::infinity(), Limits::quiet_NaN()});
  const Words in = tabulate(floats.size(), [&](int i) { return std::bit_cast<std::uint32_t>(floats[i]); });
  check_on_cuda({.statements = "out[t] = __float2int_rn(__uint_as_float(in[t]));", .in = in, .threads = 6},
                {2, 4, -3U, 0x7fffffff, 0x80000000, 0});
}

}  // namespace rudajit::test
