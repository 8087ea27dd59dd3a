#include "support/kernels.hpp"

#include <array>
#include <map>

#include "common/base.hpp"
#include "support/devices.hpp"

namespace rudajit::test {
namespace {

constexpr int ramp_block = 64;
constexpr std::array<Parameter, 1> ramp_parameters{{{.name = "slope", .default_value = 1, .min = -1000, .max = 1000}}};

constexpr std::string_view ramp_source = R"(
#include "common/base.hpp"

template <int slope>
struct Ramp {
  struct Arguments { int* out; const int* in; int count; };
  static constexpr int threads = 64, blocks_per_sm = 1;

  static RJ_FN void write(const Arguments& a, int i) {
    if (i < a.count) a.out[i] = slope * i + (a.in == nullptr ? 0 : a.in[i]);
  }
#ifdef RJ_SM
  static RJ_FN void run(const Arguments& a) { write(a, blockIdx.x * threads + threadIdx.x); }
#else
  static void run(const Arguments& a, rudajit::i64 task, void*) {
    for (int i = 0; i < threads; ++i) write(a, task * threads + i);
  }
#endif
};
)";

constexpr KernelTemplate ramp_template(bool cuda) {
  return {.name = "ramp",
          .header = "ramp.hpp",
          .symbol = "Ramp",
          .cuda = cuda,
          .parameters = ramp_parameters,
          .summary = "",
          .source = ramp_source};
}

constexpr KernelTemplate host_ramp = ramp_template(false);
constexpr KernelTemplate cuda_ramp = ramp_template(true);

const KernelTemplate& kernel_of(const std::string& text, bool cuda) {
  static std::map<std::pair<std::string, bool>, KernelTemplate> templates;
  auto& [key, kernel] = *templates.try_emplace({text, cuda}).first;
  kernel = {.name = "test",
            .header = "test.hpp",
            .symbol = "Test",
            .cuda = cuda,
            .parameters = {},
            .summary = "",
            .source = key.first};
  return kernel;
}

}  // namespace

Variant ramp_variant(const Target& target, int slope) {
  return {target.is_cuda() ? cuda_ramp : host_ramp, target, {slope}};
}

Launch ramp_launch(const Target& target, int slope, int count) {
  return {.variant = ramp_variant(target, slope),
          .grid = {static_cast<std::uint32_t>(divide_up(count, ramp_block)), 1, 1},
          .threads = ramp_block};
}

bool ramp_is_right(const Device& device, int slope, int count) {
  const DeviceArray<std::int32_t> out(device, count);
  const RampArguments arguments{.out = out.data(), .count = count};
  device.backend().launch(ramp_launch(device.backend().target(), slope, count), &arguments, {});
  std::vector<std::int32_t> expected(count);
  for (int i = 0; i < count; ++i) expected[i] = slope * i;
  return out.read() == expected;
}

const KernelTemplate& host_kernel(const std::string& text) { return kernel_of(text, false); }
const KernelTemplate& cuda_kernel(const std::string& text) { return kernel_of(text, true); }

}  // namespace rudajit::test
