#include <omp.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include "tools/bench/limits.hpp"

#ifdef __x86_64__
// Only these functions take the wider instructions, so the program still starts on any processor.
#define WIDEST_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

namespace rudajit::bench {
namespace {

constexpr int attempts = 7;
constexpr int steps = 1'000'000;
/// Independent sums, enough to hide the latency of two pipes.
constexpr int chains = 12;

using CacheLine = std::uint64_t __attribute__((vector_size(64)));

/// Reads `streams` equal parts of the lines side by side.
WIDEST_VECTORS void read_lines(const CacheLine* lines, std::size_t count, std::size_t streams) {
  const std::size_t part = count / streams;
  CacheLine sum{};
  for (std::size_t line = 0; line < part; ++line) {
    for (std::size_t stream = 0; stream < streams; ++stream) sum ^= lines[stream * part + line];
  }
  [[maybe_unused]] const volatile CacheLine used = sum;
}

/// The shortest time in which every thread does `work`.
template <class Work>
double best_seconds(int threads, const Work& work, int tries) {
  double best = 1e9;
  for (int attempt = 0; attempt < tries; ++attempt) {
    const double start = omp_get_wtime();
#pragma omp parallel num_threads(threads)
    work(omp_get_thread_num());
    best = std::min(best, omp_get_wtime() - start);
  }
  return best;
}

double rate_of(const Contender& limit) { return 1 / timing::race({limit}, attempts).front().seconds; }

/// Reads or writes each of a thread's lines once.
using Pass = std::function<void(CacheLine* lines, std::size_t count)>;

/// The quickest is found anew in each round, since it changes with the cores that a virtual machine is given.
Contender quickest_pass(const Device& device, const Options& options, const std::vector<Pass>& passes) {
  const int threads = options.threads;
  const std::size_t lines_each = options.rig.footprint_bytes / sizeof(CacheLine) / threads;
  const std::size_t bytes = lines_each * sizeof(CacheLine) * threads;
  const Buffer memory = device.allocate(bytes);
  std::memset(memory.get(), 1, bytes);
  return {.seconds_per_call = [=] {
    auto* lines = reinterpret_cast<CacheLine*>(memory.get());
    double best = 1e9;
    for (const Pass& pass : passes) {
      best =
          std::min(best, best_seconds(threads, [&](int thread) { pass(lines + thread * lines_each, lines_each); }, 1));
    }
    return best / static_cast<double>(bytes);
  }};
}

#ifdef __x86_64__

__attribute__((target("avx"))) void copy_past_the_cache(CacheLine* lines, std::size_t count) {
  using HalfLine = std::uint64_t __attribute__((vector_size(32)));
  auto* halves = reinterpret_cast<HalfLine*>(lines);
  for (std::size_t i = 0; i < count; ++i) asm volatile("vmovntdq %1, %0" : "=m"(halves[i]) : "x"(halves[count + i]));
  asm volatile("sfence" ::: "memory");
}

// The body is repeated for `chains` registers, named by \sum. Registers 14 and 15 hold the factors.
#define REPEAT_ON_EVERY_SUM(body)                                                                               \
  int left = steps;                                                                                             \
  asm volatile("vzeroall\n1:\n.irp sum,0,1,2,3,4,5,6,7,8,9,10,11\n" body "\n.endr\ndec %0\njnz 1b\nvzeroupper"  \
               : "+r"(left)                                                                                     \
               :                                                                                                \
               : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", \
                 "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")

void f32_avx512(int /*thread*/) { REPEAT_ON_EVERY_SUM("vfmadd231ps %%zmm14, %%zmm15, %%zmm\\sum"); }
void f32_avx2(int /*thread*/) { REPEAT_ON_EVERY_SUM("vfmadd231ps %%ymm14, %%ymm15, %%ymm\\sum"); }
void int8_vnni(int /*thread*/) { REPEAT_ON_EVERY_SUM("vpdpbusd %%zmm14, %%zmm15, %%zmm\\sum"); }
void int8_avx2(int /*thread*/) {
  REPEAT_ON_EVERY_SUM(
      "vpmaddubsw %%ymm14, %%ymm15, %%ymm12\nvpmaddwd %%ymm12, %%ymm13, %%ymm12\n"
      "vpaddd %%ymm12, %%ymm\\sum, %%ymm\\sum");
}

/// Gives the products of one instruction too.
std::pair<void (*)(int), int> peak_loop(Precision precision) {
  if (!__builtin_cpu_supports("avx2")) return {};
  if (precision == Precision::exact) {
    return __builtin_cpu_supports("avx512f") ? std::pair{&f32_avx512, 16} : std::pair{&f32_avx2, 8};
  }
  return __builtin_cpu_supports("avx512vnni") ? std::pair{&int8_vnni, 64} : std::pair{&int8_avx2, 32};
}

#else

std::pair<void (*)(int), int> peak_loop(Precision /*precision*/) { return {}; }

#endif

}  // namespace

Contender memory_reader(const Device& device, const Options& options) {
  std::vector<Pass> passes;
  // Odd counts keep the streams out of each other's cache sets.
  for (const std::size_t streams : {1, 3, 5, 7}) {
    passes.emplace_back([streams](CacheLine* lines, std::size_t count) { read_lines(lines, count, streams); });
  }
  return quickest_pass(device, options, passes);
}

Contender memory_copier(const Device& device, const Options& options) {
  std::vector<Pass> passes{[](CacheLine* lines, std::size_t count) {
    std::memcpy(lines, lines + count / 2, count / 2 * sizeof(CacheLine));
  }};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx")) passes.emplace_back(copy_past_the_cache);
#endif
  return quickest_pass(device, options, passes);
}

Contender peak_runner(const Options& options, Precision precision) {
  return {.seconds_per_call = [threads = options.threads, peak = peak_loop(precision)] {
    if (peak.first == nullptr) return std::numeric_limits<double>::infinity();
    return best_seconds(threads, peak.first, 2) / (2.0 * peak.second * chains * steps * threads);
  }};
}

double measure_read_rate(const Device& device, const Options& options) {
  return rate_of(memory_reader(device, options));
}

Limits measure_cpu_limits(const Device& device, const Options& options) {
  return {.memory_rate = measure_read_rate(device, options),
          .f32_rate = rate_of(peak_runner(options, Precision::exact)),
          .int8_rate = rate_of(peak_runner(options, Precision::fast))};
}

}  // namespace rudajit::bench
