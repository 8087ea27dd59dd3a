// The ARM kernels, under qemu-user. A tiny program reads an image of memory, calls up to three kernels on it, and
// writes it back.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "host/delta_rule/layout.hpp"
#include "runtime/binaries.hpp"
#include "runtime/ops/delta_rule/plan.hpp"
#include "runtime/ops/host/geometry.hpp"
#include "runtime/ops/host/matmul_plan.hpp"
#include "support/delta_rule_case.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/matmul_case.hpp"
#include "support/system.hpp"
#include "tools/support/host_values.hpp"
#include "tools/support/random_data.hpp"
#include "tools/support/reference.hpp"

namespace rudajit::test {
namespace {

constexpr std::uintptr_t image_address = 0x10000000;
constexpr std::size_t image_bytes = 2 << 20;
constexpr std::size_t argument_bytes = 1024;

// The image starts with the three calls' arguments.
constexpr std::string_view program = R"(
struct Test {
  struct Arguments {};
  static void run(const Arguments&, long long, void*) {}
};
static long call_system(long number, long a, long b, long c, long d = 0) {
  register long x8 asm("x8") = number, x0 asm("x0") = a, x1 asm("x1") = b, x2 asm("x2") = c, x3 asm("x3") = d;
  register long x4 asm("x4") = -1, x5 asm("x5") = 0;
  asm volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
  return x0;
}
extern "C" {
void* memcpy(void* to, const void* from, unsigned long count) {
  for (unsigned long i = 0; i < count; ++i) ((volatile char*)to)[i] = ((const char*)from)[i];
  return to;
}
void* memset(void* to, int value, unsigned long count) {
  for (unsigned long i = 0; i < count; ++i) ((volatile char*)to)[i] = value;
  return to;
}
// Good to 1e-7 for the gates of these tests.
float expf(float x) {
  double power = 1 + x / 65536.0 * (1 + x / 131072.0);
  for (int i = 0; i < 16; ++i) power *= power;
  return power;
}
void nothing() {}
void kernel0(long, long, long), kernel1(long, long, long), kernel2(long, long, long);
void _start() {
  enum { read = 63, write = 64, exit = 93, mmap = 222, read_and_write = 3, fixed_private_anonymous = 0x32 };
  call_system(mmap, address, 2 * bytes, read_and_write, fixed_private_anonymous);
  if (call_system(read, 0, address, bytes) != bytes) call_system(exit, 1, 0, 0);
  kernel0(address, 0, address + bytes);
  kernel1(address + argument_bytes, 0, address + bytes);
  kernel2(address + 2 * argument_bytes, 0, address + bytes);
  call_system(exit, call_system(write, 1, address, bytes) != bytes, 0, 0);
}
})";

class Image {
 public:
  /// Gives the address that the program sees.
  u8* add(std::span<const std::byte> contents) {
    u8* address = reserve(contents.size());
    std::memcpy(at(address), contents.data(), contents.size());
    return address;
  }

  u8* reserve(std::size_t size) {
    const std::size_t offset = std::exchange(used_, used_ + round_up(size, 64));
    REQUIRE(used_ <= image_bytes);
    return reinterpret_cast<u8*>(image_address + offset);  // NOLINT(performance-no-int-to-ptr)
  }

  template <class Arguments>
  void set_call(int index, const Arguments& arguments) {
    static_assert(sizeof arguments <= argument_bytes);
    std::memcpy(&bytes[index * argument_bytes], &arguments, sizeof arguments);
  }

  char* at(const void* address) { return &bytes[reinterpret_cast<std::uintptr_t>(address) - image_address]; }

  std::string bytes = std::string(image_bytes, '\0');

 private:
  std::size_t used_ = 3 * argument_bytes;
};

bool succeeds(const std::string& command) {
  return std::system(command.c_str()) == 0;  // NOLINT(bugprone-command-processor)
}

/// Runs task 0 of each.
void run_on_arm(Image& image, std::vector<Variant> kernels) {
  static const KernelTemplate& start =
      host_kernel(fmt::format("constexpr long address = {}, bytes = {}, argument_bytes = {};{}", image_address,
                              image_bytes, argument_bytes, program));
  std::string names;
  for (std::size_t i = 0; i < 3; ++i) {
    names += fmt::format(" --defsym=kernel{}={}", i, i < kernels.size() ? kernels[i].entry_point() : "nothing");
  }
  kernels.push_back(Variant(start, kernels[0].target, {}));
  const TemporaryFolder folder;
  for (const Variant& variant : kernels) {
    write_text(fmt::format("{}/{}.o", folder.path(), variant.entry_point()), obtain_binary(variant).code);
  }
  write_text(folder.path() + "/in", image.bytes);
  REQUIRE(succeeds(fmt::format("cd '{}' && ld.lld-22{} *.o && qemu-aarch64 a.out <in >out", folder.path(), names)));
  image.bytes = read_text(folder.path() + "/out");
}

bool can_run_arm() {
  const bool can = succeeds("command -v qemu-aarch64 >/dev/null && command -v ld.lld-22 >/dev/null");
  if (!can) report_skipped("it needs qemu-aarch64 and ld.lld-22");
  return can;
}

void check_on_arm(const Target& target, Format format, int rows, Precision precision) {
  INFO(target.name(), ": ", format.name(), ", ", rows, " rows, ", name_of(precision));
  const int n = rows == 1 ? 270 : 70;
  const int k = format.block_values() > 32 ? 512 : 352;
  const auto blocks = support::random_blocks(format, i64{n} * k, 1);
  const std::vector<float> x = support::gaussian(i64{rows} * k, 2);

  const MatmulProblem problem{{format, 1, n, k}, rows, DType::float32, precision, target};
  const host::MatmulChoices choices = host::default_choices(problem);
  const host::MatmulKernels kernels = host::plan_kernels(problem, choices);
  const host::MatmulSplit split = host::plan_split(problem, choices, kernels.record, {});
  std::vector<Variant> pack;
  host_gguf_kernels().add_pack_variants(problem.extent, false, target, pack);

  Image image;
  host::PackedMatrix weight = host::packed_matrix(problem.extent, target);
  weight.data = image.reserve(weight.strips * weight.strip_bytes);
  u8* records = image.reserve(split.band_record_bytes);
  const Matrix in{image.add(std::as_bytes(std::span(x))), k, 1, Element::float32};
  std::vector<float> got(i64{rows} * n);
  const Matrix out{image.add(std::as_bytes(std::span(got))), n, 1, Element::float32};
  image.set_call(0, host::PackArguments{image.add(blocks), problem.extent.file_row_bytes(), weight, 1, weight.strips});
  const host::RowList list{nullptr, 0, rows, split.band_rows};
  const host::Part panels{0, divide_up(weight.strips, greater(choices.strips, 1))};
  image.set_call(1, host::PrepareArguments{{in, 0}, list, records, k, 1, kernels.sum_factor, kernels.most_mean});
  image.set_call(2,
                 host::MatmulArguments{weight, records, {out, 0}, list, panels, choices.prefetch_bytes, {}, nullptr});
  run_on_arm(image, {pack.front(), kernels.prepare, kernels.multiply});

  std::memcpy(got.data(), image.at(out.data), got.size() * sizeof(float));
  const auto expected = support::reference_matmul(x, {blocks, format, n, k}, support::sample_indices(n, n, 0));
  support::RelativeError error;
  for (std::size_t i = 0; i < got.size(); ++i) error.add(got[i], expected[i]);
  CHECK(error.value() <= error_bound(precision, DType::float32));
}

/// One head of one sequence, with its states after two tokens and after all.
void check_delta_rule_on_arm(const Target& target, DType dtype, int tokens, int k, int v, bool by_columns) {
  INFO(target.name(), ": ", name_of(dtype), ", ", tokens, " tokens, K ", k, ", V ", v, ", by columns ", by_columns);
  DeltaCase expected({.tokens = tokens, .key_size = k, .value_size = v}, dtype, true);
  expected.states_after = {2, tokens};
  const support::DeltaInputs& inputs = expected.with_states().inputs;
  const delta_rule::Plan plan =
      delta_rule::plan({.dtype = dtype, .key_size = k, .value_size = v, .tokens = tokens}, target);

  Image image;
  const auto of_tokens = [&](const std::vector<float>& values, int size) {
    return delta_rule::Tokens{image.add(support::to_bytes(values, dtype)), 0, size, 0, 1};
  };
  const auto gate = [&](const std::vector<float>& values) {
    return delta_rule::Gate{{image.add(std::as_bytes(std::span(values))), 1, 0, Element::float32}, 0};
  };
  const auto states = [&](int count) {
    auto* data = reinterpret_cast<float*>(image.reserve(sizeof(float) * count * k * v));
    return delta_rule::States{data, 0, i64{k} * v, 0, by_columns ? 1 : v, by_columns ? k : 1};
  };
  const auto element = [&](const delta_rule::States& of, int i) {
    return image.at(of.of(0, i / (k * v), 0).at<types::float32>(i / v % k, i % v));
  };
  delta_rule::Call call{};
  call.q = of_tokens(inputs.q, k);
  call.k = of_tokens(inputs.k, k);
  call.out = call.v = of_tokens(inputs.v, v);
  call.g = gate(inputs.g);
  call.beta = gate(inputs.beta);
  call.initial = states(1);
  call.results = states(2);
  call.stops = {{{2, 0}, {tokens, 1}}, nullptr, 2};
  call.pool_rows = call.sequences = call.key_heads = call.group = 1;
  call.tokens = tokens;
  call.chunked_from = plan.chunked_from;
  call.scale = 1 / std::sqrt(static_cast<float>(k));
  call.normalize = true;
  for (int i = 0; i < k * v; ++i) std::memcpy(element(call.initial, i), &expected.initial_state[i], sizeof(float));
  if (plan.chunks) {
    image.set_call(0, host::DeltaChunksArguments{call, 1, v});
  } else {
    image.set_call(0, host::DeltaStepsArguments{call, 1, true});
  }
  run_on_arm(image, {plan.main_variant()});

  const std::span<const char> out(image.at(call.out.data), inputs.v.size() * size_of(dtype));
  std::vector<float> got(i64{2} * k * v);
  for (int i = 0; i < 2 * k * v; ++i) std::memcpy(&got[i], element(call.results, i), sizeof(float));
  expected.check({support::to_floats(std::as_bytes(out), dtype), got, expected.initial_state, ""});
}

TEST_SUITE_BEGIN("host compiler");

TEST_CASE("the ARM kernels are within their bounds under qemu") {
  if (!can_run_arm()) return;
  const Target dot = Target::named("armv8.2-a");
  const Target plain = Target::named("armv8-a");
  check_on_arm(dot, Format::named("q4_k"), 30, Precision::fast);
  check_on_arm(dot, Format::named("iq4_nl"), 1, Precision::fast);
  check_on_arm(dot, Format::named("q4_k"), 1, Precision::exact);
  check_on_arm(plain, Format::named("iq2_xs"), 30, Precision::fast);

  const std::vector<Format> formats = formats_to_cover(Device::open("cpu"));
  if (formats.size() != Format::all().size()) return;
  for (const Target& target : {dot, plain}) {
    for (const Format format : formats) {
      for (const Precision precision : all_precisions) {
        for (const int rows : {1, 7, 30}) check_on_arm(target, format, rows, precision);
      }
    }
  }
}

TEST_CASE("the ARM kernels of the delta rule are within their bounds under qemu") {
  if (!can_run_arm()) return;
  for (const int tokens : {3, 40}) {
    check_delta_rule_on_arm(Target::named("armv8.2-a"), DType::float16, tokens, 72, 44, false);
    check_delta_rule_on_arm(Target::named("armv8.2-a"), DType::float16, tokens, 72, 44, true);
  }
  if (!covers_everything(Device::open("cpu"))) return;
  for (const char* target : {"armv8-a", "armv8.2-a"}) {
    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      for (const int tokens : {3, 40}) {
        check_delta_rule_on_arm(Target::named(target), dtype, tokens, 128, 128, dtype == DType::bfloat16);
        check_delta_rule_on_arm(Target::named(target), dtype, tokens, 30, 7, false);
      }
    }
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace rudajit::test
