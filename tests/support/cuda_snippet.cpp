#include "support/cuda_snippet.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "runtime/binaries.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"

namespace rudajit::test {

Variant Snippet::variant(Target target) const {
  const std::string text = (as_least_sm ? "#undef RJ_SM\n#define RJ_SM " + std::to_string(least_sm) : "") + R"(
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
  target.arch_specific = arch_specific;
  return {cuda_kernel(text), target, {}};
}

void Snippet::launch(const Device& device, const std::uint32_t* input, std::uint32_t* output) const {
  const std::array<const void*, 2> arguments{input, output};
  device.backend().launch({.variant = variant(device.backend().target()),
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

std::vector<Device> Snippet::devices() const {
  std::vector<Device> able = cuda_devices();
  const auto too_old = [&](const Device& device) {
    const int sm = device.backend().target().sm;
    return arch_specific ? sm != least_sm : sm < least_sm;
  };
  if (std::erase_if(able, too_old) > 0) report_skipped("it needs sm_" + std::to_string(least_sm));
  return able;
}

void check_on_cuda(Snippet snippet, const Words& expected) {
  snippet.out_words = expected.size();
  // So that a run with no GPU already shows that the test could run on one.
  CHECK(obtain_binary(snippet.variant({.sm = snippet.least_sm})).warnings == "");
  for (const Device& device : snippet.devices()) {
    const Words got = snippet.run(device);
    const std::size_t word = std::ranges::mismatch(got, expected).in1 - got.begin();
    INFO("on ", device.name(), ", word ", word, " of ", snippet.statements);
    const std::size_t compared = std::min(word, got.size() - 1);
    CHECK(got[compared] == expected[compared]);
  }
}

Words random_words(int count, unsigned seed) {
  std::mt19937 random(seed);
  Words words(count);
  for (std::uint32_t& word : words) word = random();
  return words;
}

}  // namespace rudajit::test
