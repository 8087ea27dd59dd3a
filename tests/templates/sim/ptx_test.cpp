// The PTX wrappers. Each test runs their twins on the simulator, and themselves on a real GPU.
#include <doctest/doctest.h>

#include <array>
#include <bit>
#include <cmath>
#include <tuple>

#include "runtime/binaries.hpp"
#include "support/cuda_snippet.hpp"
#include "support/devices.hpp"

namespace rudajit::test {
namespace {

/// A 16-bit float type, by its definition and with none of the library's conversions.
struct HalfType {
  std::string name;
  int fraction_bits;
  int bias;

  [[nodiscard]] double value(std::uint32_t bits) const {
    const int exponent = static_cast<int>((bits & 0x7fff) >> fraction_bits);
    const int significand =
        static_cast<int>(bits & ((1 << fraction_bits) - 1)) + (exponent == 0 ? 0 : 1 << fraction_bits);
    return std::ldexp((bits & 0x8000) == 0 ? significand : -significand, std::max(exponent, 1) - bias - fraction_bits);
  }

  /// Ties go to even, and what is too large to infinity.
  [[nodiscard]] std::uint32_t nearest(long double x) const {
    const auto infinity = static_cast<std::uint32_t>((2 * bias) + 1) << fraction_bits;
    std::uint32_t below = 0;
    for (std::uint32_t step = 0x4000; step != 0; step /= 2) {
      if (below + step < infinity && value(below + step) <= std::abs(x)) below += step;
    }
    const long double middle = (value(below) + value(below + 1)) / 2;
    const bool up = std::abs(x) > middle || (std::abs(x) == middle && below % 2 == 1);
    return (below + (up ? 1 : 0)) | (std::signbit(x) ? 0x8000 : 0);
  }

  [[nodiscard]] std::uint32_t pair(long double low, long double high) const {
    return nearest(low) | (nearest(high) << 16);
  }
};

const HalfType f16{.name = "types::float16", .fraction_bits = 10, .bias = 15};
const HalfType bf16{.name = "types::bfloat16", .fraction_bits = 7, .bias = 127};

std::uint32_t bits_of(double value) { return std::bit_cast<std::uint32_t>(static_cast<float>(value)); }

/// Small integers, whose products sum exactly in any order.
int a_at(int row, int k) { return (((row * 7) + (k * k * 3) + (row * k)) % 17) - 8; }
int b_at(int k, int column) { return (((k * 5) + (column * column) + (k * column * 2)) % 19) - 9; }

/// Register i of a thread that holds A as mma takes it, from depth `k`, each warp with the next 16 rows.
std::uint32_t a_register(const HalfType& type, int thread, int i, int k = 0) {
  const int row = (thread / 32 * 16) + (thread % 32 / 4) + (i % 2 * 8);
  k += (thread % 4 * 2) + (i / 2 * 8);
  return type.pair(a_at(row, k), a_at(row, k + 1));
}

/// Sum i of a thread, which started at i.
std::uint32_t sum_register(int thread, int i, int depth) {
  const int row = (thread / 32 * 16) + (thread % 32 / 4) + (i / 2 % 2 * 8);
  const int column = (i / 4 * 8) + (thread % 4 * 2) + (i % 2);
  int sum = i;
  for (int k = 0; k < depth; ++k) sum += a_at(row, k) * b_at(k, column);
  return bits_of(sum);
}

}  // namespace

TEST_CASE("ptx: permute picks bytes and spreads their signs") {
  const Words in = random_words(3 * 256);
  check_on_cuda({.statements = "out[t] = ptx::permute(in[t], in[256 + t], in[512 + t]);", .in = in, .threads = 256},
                tabulate(256, [&](int t) {
                  const auto bytes = std::bit_cast<std::array<std::int8_t, 8>>(std::array{in[t], in[256 + t]});
                  std::array<std::int8_t, 4> picked{};
                  for (int i = 0; i < 4; ++i) {
                    const std::uint32_t digit = (in[512 + t] >> (4 * i)) % 16;
                    picked[i] = digit < 8 ? bytes[digit] : static_cast<std::int8_t>(bytes[digit - 8] < 0 ? -1 : 0);
                  }
                  return std::bit_cast<std::uint32_t>(picked);
                }));
}

TEST_CASE("ptx: select_bits") {
  const Words in = random_words(3 * 32);
  check_on_cuda({.statements = "out[t] = ptx::select_bits(in[t], in[32 + t], in[64 + t]);", .in = in},
                tabulate(32, [&](int t) { return in[64 + t] ^ (in[t] & (in[32 + t] ^ in[64 + t])); }));
}

TEST_CASE("ptx: dot_bytes takes its bytes as unsigned, and its sum wraps") {
  Words in = random_words(3 * 256);
  in[0] = in[256] = in[512] = 0xffffffff;
  check_on_cuda({.statements = "out[t] = ptx::dot_bytes(in[t], in[256 + t], in[512 + t]);", .in = in, .threads = 256},
                tabulate(256, [&](int t) {
                  std::uint32_t sum = in[512 + t];
                  for (const int shift : {0, 8, 16, 24}) sum += (in[t] >> shift) % 256 * ((in[256 + t] >> shift) % 256);
                  return sum;
                }));
}

TEST_CASE("ptx: make_pair rounds to nearest even") {
  std::vector<double> values{0,     -0.,   1 + 0x1p-11, 1 + 0x3p-11, 1 + 0x1p-8, 1 + 0x3p-8,
                             65519, 65520, 0x1p-25,     0x3p-25,     -0x1p-130,  -3.4e38F};
  for (const std::uint32_t word : random_words(244))
    values.push_back(std::ldexp(static_cast<float>(static_cast<int>(word)), -50 + static_cast<int>(word % 40)));
  for (const HalfType& type : {f16, bf16}) {
    check_on_cuda({.statements = "out[t] = ptx::make_pair<" + type.name +
                                 ">(bits_as<float>(in[t]), bits_as<float>(in[255 - t]));",
                   .in = tabulate(256, [&](int i) { return bits_of(values[i]); }),
                   .threads = 256,
                   .least_sm = 80},
                  tabulate(256, [&](int t) { return type.pair(values[t], values[255 - t]); }));
  }
}

TEST_CASE("ptx: fma_pair rounds once, and fma_relu_pair clamps") {
  for (const auto& [type, relu] : {std::pair(f16, false), std::pair(bf16, false), std::pair(bf16, true)}) {
    const Words random = random_words(3 * 256);
    const auto moderate = [](std::uint32_t bits) {
      return std::ldexp(static_cast<std::int16_t>(bits), -22 + static_cast<int>(bits % 13));
    };
    Words in = tabulate(3 * 256, [&](int i) { return type.pair(moderate(random[i]), moderate(random[i] >> 16)); });
    // The product is a tie, which only an addend far below f32's last bit decides.
    const double odd = std::ldexp(1 + std::ldexp(1, -type.fraction_bits), 12);
    in[0] = type.pair(odd, odd);
    in[256] = type.pair(1.5, 1.5);
    in[512] = type.pair(0x1p-24, -0x1p-24);

    const std::string call = relu ? "ptx::fma_relu_pair" : "ptx::fma_pair<" + type.name + ">";
    check_on_cuda({.statements = "out[t] = " + call + "(in[t], in[256 + t], in[512 + t]);",
                   .in = in,
                   .threads = 256,
                   .least_sm = 80},
                  tabulate(256, [&](int t) {
                    const auto half = [&](int shift) {
                      const long double product = type.value(in[t] >> shift) * type.value(in[256 + t] >> shift);
                      const long double sum = product + type.value(in[512 + t] >> shift);
                      return relu && sum < 0 ? 0 : sum;
                    };
                    return type.pair(half(0), half(16));
                  }));
  }
}

TEST_CASE("ptx: groups of copies land in order") {
  const Words in = random_words(3 * 128);
  Snippet snippet{.statements = R"(
      ptx::prefetch_range(reinterpret_cast<const u8*>(in), 3 * 512, t);
      static_for<3>([&](auto group) {
        ptx::copy_async(shared + 128 * group + 4 * t, in + 128 * group + 4 * t);
        ptx::copy_commit();
      });
      static_for<3>([&](auto group) {
        ptx::copy_wait<2 - decltype(group)::value>();
        ptx::sync_warp();
        for (int i = 128 * group + t; i < 128 * (group + 1); i += 32) out[i] = shared[i];
      });)",
                  .in = in,
                  .shared_bytes = 3 * 512,
                  .as_least_sm = true};
  for (const int sm : {75, 80, 90}) {
    snippet.least_sm = sm;
    check_on_cuda(snippet, in);
  }
}

TEST_CASE("ptx: shared memory, barriers and shuffles") {
  const Snippet snippet{.statements = R"(
      u8* memory = ptx::shared_memory();
      memory[t] = t;
      ptx::sync_warp();
      const int neighbour = memory[t ^ 1];
      ptx::sync_block();
      out[t] = ptx::shared_address(memory + t) % 1024 + 100 * memory[t ^ 32] + 10'000 * ptx::shuffle(neighbour, 5) +
               1'000'000 * int(ptx::shuffle_xor(t, 3));)",
                        .threads = 64,
                        .shared_bytes = 64};
  check_on_cuda(snippet, tabulate(64, [](int t) {
                  return t + (100 * (t ^ 32)) + (10'000 * ((t & 32) + 4)) + (1'000'000 * (t ^ 3));
                }));
}

TEST_CASE("ptx: load_matrices") {
  const Snippet snippet{.statements = R"(
      for (int i = t; i < 256; i += 32) shared[i] = i;
      ptx::sync_warp();
      const auto loaded = ptx::load_matrices(shared + 4 * (t * 5 % 64));
      for (int i = 0; i < 4; ++i) out[4 * t + i] = loaded.word[i];)",
                        .shared_bytes = 1024};
  check_on_cuda(snippet, tabulate(128, [](int i) {
                  const int source_lane = (i % 4 * 8) + (i / 16);
                  return (4 * (source_lane * 5 % 64)) + (i / 4 % 4);
                }));
}

TEST_CASE("ptx: mma") {
  for (const HalfType& type : {f16, bf16}) {
    const Words in = tabulate(32 * 6, [&](int i) {
      const int t = i / 6;
      const int k = (t % 4 * 2) + (i % 6 == 5 ? 8 : 0);
      return i % 6 < 4 ? a_register(type, t, i % 6) : type.pair(b_at(k, t / 4), b_at(k + 1, t / 4));
    });
    const Snippet snippet{.statements = "using Half = " + type.name + R"(;
        const u32* own = in + 6 * t;
        float sums[4] = {0, 1, 2, 3};
        ptx::mma<Half>(sums, {own[0], own[1], own[2], own[3]}, own[4], own[5]);
        for (int i = 0; i < 4; ++i) out[4 * t + i] = bits_as<u32>(sums[i]);)",
                          .in = in,
                          .least_sm = 80};
    check_on_cuda(snippet, tabulate(128, [](int i) { return sum_register(i / 4, i % 4, 16); }));
  }
}

TEST_CASE("ptx: mma_tf32 drops the low bits of its operands") {
  const Words in = tabulate(32 * 6, [&](int i) {
    const int t = i / 6;
    const int word = i % 6;
    const int value =
        word < 4 ? a_at((t / 4) + (word % 2 * 8), (t % 4) + (word / 2 * 4)) : b_at((t % 4) + (word % 2 * 4), t / 4);
    return bits_of(value) | 0x1fff;
  });
  const Snippet snippet{.statements = R"(
      const u32* own = in + 6 * t;
      float sums[4] = {0, 1, 2, 3};
      ptx::mma_tf32(sums, {own[0], own[1], own[2], own[3]}, own[4], own[5]);
      for (int i = 0; i < 4; ++i) out[4 * t + i] = bits_as<u32>(sums[i]);)",
                        .in = in,
                        .least_sm = 80};
  check_on_cuda(snippet, tabulate(128, [](int i) { return sum_register(i / 4, i % 4, 8); }));
}

TEST_CASE("ptx: one warp feeds two through a ring of mbarriers, by each kind of copy") {
  constexpr int rounds = 7;
  const Words in = random_words(rounds * 128);
  const std::string copy = "ptx::copy_async(stage + 4 * t, from + 4 * t); ptx::barrier_arrive_after_copies(full);";
  const std::array<std::tuple<std::string, int, int>, 5> fills{{
      {copy, 32, 75},
      {copy, 32, 80},
      {copy, 32, 90},
      {"for (int i = 4 * t; i < 4 * t + 4; ++i) stage[i] = from[i]; ptx::barrier_arrive(full);", 32, 80},
      {"if (t < 2) ptx::copy_bulk(stage + 64 * t, from + 64 * t, 256, full);", 2, 90},
  }};
  for (const auto& [fill, arrivals, least_sm] : fills) {
    const Snippet snippet{.statements = "constexpr int arrivals = " + std::to_string(arrivals) + R"(;
        u64* barriers = reinterpret_cast<u64*>(shared + 256);
        if (t < 4) ptx::barrier_init(barriers + t, t < 2 ? arrivals : 2);
        ptx::sync_block();
        for (int round = 0; round < 7; ++round) {
          u32* stage = shared + round % 2 * 128;
          u64* full = barriers + round % 2;
          if (t < 32) {
            const u32* from = in + 128 * round;
            ptx::barrier_wait(full + 2, (round / 2 + 1) % 2);
            )" + fill + R"(
            ptx::sync_warp();
          } else {
            ptx::barrier_wait(full, round / 2 % 2);
            out[64 * round + t - 32] = stage[t - 32] - stage[159 - t];
            ptx::sync_warp();
            if (t % 32 == 0) ptx::barrier_arrive(full + 2);
          }
        })",
                          .in = in,
                          .threads = 96,
                          .shared_bytes = 1024 + 32,
                          .least_sm = least_sm,
                          .as_least_sm = true};
    check_on_cuda(snippet, tabulate(rounds * 64, [&](int i) {
                    return in[(i / 64 * 128) + (i % 64)] - in[(i / 64 * 128) + 127 - (i % 64)];
                  }));
  }
}

TEST_CASE("ptx: wgmma, 64 deep in two groups, for each width") {
  for (const auto& [type, columns] :
       {std::pair(f16, 16), std::pair(bf16, 32), std::pair(f16, 64), std::pair(bf16, 128), std::pair(f16, 256)}) {
    Words in = tabulate(128 * 16, [&](int i) { return a_register(type, i / 16, i % 4, i / 4 % 4 * 16); });
    for (int word = 0; word < columns * 32; ++word) {
      const int column = word / 32;
      const int k = (((word / 4 % 8) ^ (column % 8)) * 8) + (word % 4 * 2);
      in.push_back(type.pair(b_at(k, column), b_at(k + 1, column)));
    }
    const int count = columns / 2;
    const Snippet snippet{
        .statements = "using Half = " + type.name + "; constexpr int count = " + std::to_string(count) + R"(;
        u64* barrier = reinterpret_cast<u64*>(shared);
        const u8* matrix = ptx::shared_memory() + 1024;
        if (t == 0) ptx::barrier_init(barrier, 1);
        ptx::sync_block();
        if (t == 0) ptx::copy_bulk(shared + 256, in + 128 * 16, count * 256, barrier);
        u32 a[4][4];
        float sums[count];
        static_for<16>([&](auto i) { a[i / 4][i % 4] = in[16 * t + i]; });
        static_for<count>([&](auto i) { sums[i] = int(i); });
        ptx::barrier_wait(barrier, 0);
        ptx::pin(sums);
        ptx::wgmma_fence();
        static_for<4>([&](auto i) {
          ptx::wgmma<Half>(sums, a[i], matrix, 32 * i);
          if (i % 2 == 1) ptx::wgmma_commit();
        });
        ptx::wgmma_wait<1>();
        ptx::wgmma_wait<0>();
        ptx::pin(sums);
        static_for<count>([&](auto i) { out[count * t + i] = bits_as<u32>(sums[i]); });)",
        .in = in,
        .threads = 128,
        .shared_bytes = 1024 + (columns * 128),
        .least_sm = 90,
        .arch_specific = true};
    check_on_cuda(snippet, tabulate(128 * count, [&](int i) { return sum_register(i / count, i % count, 64); }));
  }
}

TEST_CASE("ptx: wgmma on a matrix that threads have stored by rows, dropping the old sums") {
  Words in = tabulate(128 * 8, [](int i) { return a_register(bf16, i / 8, i % 4, i / 4 % 2 * 16); });
  for (int word = 0; word < 32 * 32; ++word) {
    const int k = word / 32;
    const int column = (((word / 4 % 8) ^ (k % 8)) * 8) + (word % 4 * 2);
    in.push_back(bf16.pair(b_at(k, column), b_at(k, column + 1)));
  }
  const Snippet snippet{.statements = R"(
      const u8* matrix = ptx::shared_memory();
      for (int i = t; i < 1024; i += 128) shared[i] = in[1024 + i];
      u32 a[2][4];
      float sums[32];
      static_for<8>([&](auto i) { a[i / 4][i % 4] = in[8 * t + i]; });
      static_for<32>([&](auto i) { sums[i] = 1000; });
      ptx::sync_block();
      ptx::proxy_fence();
      ptx::pin(sums);
      ptx::wgmma_fence();
      ptx::wgmma<types::bfloat16, true, false>(sums, a[0], matrix, 0);
      ptx::wgmma<types::bfloat16, true>(sums, a[1], matrix, 2048);
      ptx::wgmma_commit();
      ptx::wgmma_wait<0>();
      ptx::pin(sums);
      static_for<32>([&](auto i) { out[32 * t + i] = bits_as<u32>(sums[i] + int(i)); });)",
                        .in = in,
                        .threads = 128,
                        .shared_bytes = 4096,
                        .least_sm = 90,
                        .arch_specific = true};
  check_on_cuda(snippet, tabulate(128 * 32, [](int i) { return sum_register(i / 32, i % 32, 32); }));
}

TEST_CASE("ptx: matrices are transposed as they are loaded, and in registers") {
  // Row r of matrix m holds 64 m + 8 r + column.
  const Snippet snippet{.statements = R"(
      for (int i = 0; i < 4; ++i) shared[4 * t + i] = (8 * t + 2 * i) * 0x10001 + 0x10000;
      ptx::sync_warp();
      const auto loaded = ptx::load_matrices_transposed(shared + 4 * t);
      for (int m = 0; m < 4; ++m) out[32 * m + t] = loaded.word[m];
      out[128 + t] = ptx::transpose_matrix(shared[128 - 32 + t] + 64 * 0x10001);)",
                        .shared_bytes = 512,
                        .least_sm = 80};
  check_on_cuda(snippet, tabulate(160, [](int i) {
                  const int low = (i / 32 * 64) + (i % 4 * 16) + (i % 32 / 4);
                  return low | (low + 8) << 16;
                }));
}

TEST_CASE("ptx: powers of two, flushed below the normal floats") {
  // To 20 bits: the hardware's are approximate.
  check_on_cuda({.statements = "out[t] = (bits_as<u32>(ptx::exp2_flushed(t * 8 - 142)) + 4) / 8;"},
                tabulate(32, [](int t) { return t < 2 ? 0 : ((t * 8) - 142 + 127) << 20; }));
}

TEST_CASE("ptx: one warpgroup hands registers to two others") {
  const Snippet snippet{.statements = R"(
      if (t < 128) {
        ptx::shrink_registers<40>();
        out[t] = 1;
      } else {
        ptx::grow_registers<232>();
        out[t] = 2;
      })",
                        .threads = 384,
                        .least_sm = 90,
                        .arch_specific = true};
  // The simulator counts on this. With fewer, the GPU would wait for ever.
  REQUIRE(obtain_binary(snippet.variant({.sm = 90})).registers == 65536 / 384 / 8 * 8);
  check_on_cuda(snippet, tabulate(384, [](int t) { return t < 128 ? 1 : 2; }));
}

TEST_CASE("ptx: overlapping launches see what the one before wrote, once they have waited") {
  constexpr int launches = 20;
  const Snippet step{.statements = R"(
      ptx::admit_next_launch();
      ptx::copy_async(shared + 4 * t, in);
      ptx::copy_commit();
      ptx::copy_wait<0>();
      ptx::wait_for_earlier_launches();
      __nanosleep(2000);
      out[32 * b + t] += shared[4 * t];)",
                     .blocks = 4,
                     .shared_bytes = 512,
                     .overlaps = true,
                     .least_sm = 90};
  CHECK(obtain_binary(step.variant({.sm = 90})).warnings == "");
  for (const Device& device : step.devices()) {
    const DeviceArray in(device, Words(4, 3));
    const DeviceArray<std::uint32_t> sums(device, 128);
    for (int i = 0; i < launches; ++i) step.launch(device, in.data(), sums.data());
    CHECK(sums.read() == Words(128, 3 * launches));
  }
}

}  // namespace rudajit::test
