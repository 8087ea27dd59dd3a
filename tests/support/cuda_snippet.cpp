#include "support/cuda_snippet.hpp"

#include <random>

#include "support/devices.hpp"
#include "support/kernels.hpp"

namespace rudajit::test {

void Snippet::launch(const Device& device, const std::uint32_t* input, std::uint32_t* output) const {
  const std::string text = R"(
#include "cuda/ptx.cuh"
using namespace rudajit;
extern __shared__ __align__(1024) u32 shared[];
struct Test {
  struct Arguments { const u32* in; u32* out; };
  static constexpr int blocks_per_sm = 1, threads = )" +
                           std::to_string(threads) + R"(;
  static RJ_FN void run(const Arguments& arguments) {
    [[maybe_unused]] const u32* in = arguments.in;
    [[maybe_unused]] u32* out = arguments.out;
    [[maybe_unused]] const int t = threadIdx.x, b = blockIdx.x;
#line 1
)" + statements + "\n  }\n};\n";
  Target target = device.backend().target();
  target.arch_specific = arch_specific;
  const std::array<const void*, 2> arguments{input, output};
  device.backend().launch({.variant = {cuda_kernel(text), target, {}},
                           .grid = {blocks, 1, 1},
                           .threads = threads,
                           .shared_bytes = shared_bytes,
                           .overlaps = overlaps},
                          &arguments, {});
}

Words Snippet::run(const Device& device) const {
  const DeviceArray input(device, in);
  const DeviceArray<std::uint32_t> output(device, out_words);
  launch(device, input.data(), output.data());
  return output.read();
}

Words random_words(int count, unsigned seed) {
  std::mt19937 random(seed);
  Words words(count);
  for (std::uint32_t& word : words) word = random();
  return words;
}

}  // namespace rudajit::test
