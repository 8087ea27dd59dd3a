// Epilogues of matmul and matmul_selected, on every device.
#include "common/epilogue.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <numbers>

#include "support/devices.hpp"
#include "support/selected_case.hpp"
#include "support/system.hpp"
#include "tools/support/random_data.hpp"
#include "tools/support/reference.hpp"

namespace rudajit::test {
namespace {

const Format q5_0 = Format::named("q5_0");

constexpr std::string_view gated = "silu(y) * a[0] + a[1]";
double silu(double x) { return x / (1 + std::exp(-x)); }

struct GatedCase {
  std::int64_t rows;
  std::int64_t n;
  std::int64_t k;
  DType dtype;
  Placement out = Placement::contiguous;
  DType gate_type = dtype;
  bool one_gate_row = false;
};

/// The second operand is `out` itself.
void check_gated(Device device, const GatedCase& call) {
  const auto blocks = support::random_blocks(q5_0, call.n * call.k, 1);
  const Weight w(blocks, q5_0, std::array{call.n, call.k}, false, device);
  const auto values = rounded(support::gaussian(call.rows * call.k, 2), call.dtype);
  const auto gates = rounded(support::gaussian(call.rows * call.n, 3), call.gate_type);
  const auto residual = rounded(support::gaussian(call.rows * call.n, 4), call.dtype);
  const auto bias = support::gaussian(call.n, 5);
  const PlacedMatrix x(device, call.dtype, call.rows, call.k, Placement::contiguous, values);
  const PlacedMatrix gate(device, call.gate_type, call.rows, call.n, Placement::contiguous, gates);
  const PlacedMatrix out(device, call.dtype, call.rows, call.n, call.out, residual);
  const DeviceArray placed_bias(device, bias);
  const std::array operands{call.one_gate_row ? TensorView(gate.view().data, call.gate_type, {call.n}) : gate.view(),
                            out.view()};
  matmul(x.view(), w, out.view(),
         {.bias = TensorView(placed_bias.data(), DType::float32, {call.n}), .epilogue = gated, .operands = operands});

  const auto sums =
      support::reference_matmul(values, {blocks, q5_0, call.n, call.k}, support::sample_indices(call.n, call.n, 0));
  const std::vector<float> got = out.read();
  support::RelativeError error;
  for (std::size_t i = 0; i < got.size(); ++i) {
    error.add(got[i], silu(sums[i] + bias[i % call.n]) * gates[call.one_gate_row ? i % call.n : i] + residual[i]);
  }
  INFO(device.name(), ": ", call.rows, " rows by ", call.n, "x", call.k, " in ", name_of(call.dtype));
  CHECK(error.value() <= error_bound(Precision::exact, call.dtype));
}

TEST_SUITE_BEGIN("epilogues");

TEST_CASE("a gate and a residual sum are fused into matmul, with any type and stride") {
  for (const Device device : devices()) {
    for (const DType dtype : all_dtypes) {
      if (dtype != DType::bfloat16 && !covers_everything(device)) continue;
      for (const std::int64_t rows : {1, 7, 30, 300}) {
        if ((rows == 7 || rows == 300) && !covers_everything(device)) continue;
        check_gated(device, {rows, 700, 64, dtype});
        check_gated(device, {rows, 151, 64, dtype, Placement::transposed, DType::float32, true});
        check_gated(device, {rows, 130, 2048, dtype, Placement::padded, DType::float16});
      }
    }
  }
}

TEST_CASE("an epilogue of matmul_selected sees each pick's own operands") {
  for (const Device device : devices()) {
    for (const std::int64_t tokens : {1, 70}) {
      for (const std::int64_t k : {64, 896}) {
        constexpr std::int64_t n = 70;
        SelectedRun run(device,
                        {.format = q5_0, .experts = 21, .n = n, .k = k, .tokens = tokens, .slot_major = k == 64});
        const auto gates = rounded(support::gaussian(tokens * 2 * n, 3), DType::bfloat16);
        const auto offsets = support::gaussian(tokens * 2, 4);
        const PlacedMatrix gate(device, DType::bfloat16, tokens * 2, n, Placement::padded, gates);
        const DeviceArray offset(device, offsets);
        const std::array operands{split_rows(gate.view(), tokens),
                                  TensorView(offset.data(), DType::float32, {tokens, 2, 1})};
        run({.epilogue = gated, .operands = operands});
        for (std::size_t i = 0; i < gates.size(); ++i)
          run.expected[i] = silu(run.expected[i]) * gates[i] + offsets[i / n];
        run.check();
      }
    }
  }
}

TEST_CASE("an epilogue's functions agree with the C library's") {
  const auto gelu = [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; };
  const auto gelu_tanh = [](double x) {
    return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  };
  const std::array<double (*)(double), 7> functions{[](double x) { return std::exp(x); },
                                                    [](double x) { return std::tanh(x); },
                                                    [](double x) { return 1 / (1 + std::exp(-x)); },
                                                    [](double x) { return std::max(x, 0.0); },
                                                    silu,
                                                    gelu,
                                                    gelu_tanh};
  constexpr std::string_view each =
      "a[1] == 0 ? exp(a[0]) : a[1] == 1 ? tanh(a[0]) : a[1] == 2 ? sigmoid(a[0]) : a[1] == 3 ? relu(a[0]) : "
      "a[1] == 4 ? silu(a[0]) : a[1] == 5 ? gelu(a[0]) : gelu_tanh(a[0])";
  std::vector<float> points{0, 1e-20F, -1e-4F, 0.249F, 0.251F, -1000, -3e38F, 3e38F, NAN};
  for (int i = -120; i <= 120; ++i) points.push_back(static_cast<float>(i) / 9.5F);
  const std::int64_t n = std::ssize(points);
  for (const Device device : devices()) {
    const Weight w(support::random_blocks(q5_0, n * 32, 1), q5_0, std::array<std::int64_t, 2>{n, 32}, false, device);
    const DeviceArray<float> x(device, 7 * 32);
    const DeviceArray at(device, points);
    const DeviceArray<float> which(device, {0, 1, 2, 3, 4, 5, 6});
    const DeviceArray<float> out(device, 7 * n);
    const std::array operands{TensorView(at.data(), DType::float32, {n}),
                              TensorView(which.data(), DType::float32, {7, 1})};
    matmul({x.data(), DType::float32, {7, 32}}, w, {out.data(), DType::float32, {7, n}},
           {.epilogue = each, .operands = operands});
    const std::vector<float> got = out.read();
    for (std::int64_t i = 0; i < 7 * n; ++i) {
      const float point = points[i % n];
      const auto expected = static_cast<float>(functions[i / n](point));
      const double allowed = 3e-6 * std::abs(expected) + (i / n >= 5 ? 3e-7 * std::min(std::abs(point), 20.0F) : 0);
      const bool close =
          std::isnan(point) ? std::isnan(got[i]) : got[i] == expected || std::abs(got[i] - expected) <= allowed;
      CHECK_MESSAGE(close, device.name(), ": function ", i / n, " of ", point, " is ", got[i]);
    }
  }
}

TEST_CASE("a bad epilogue or operand is named") {
  const Weight w(support::random_blocks(q5_0, 3 * 32, 1), q5_0, std::array<std::int64_t, 2>{3, 32}, false,
                 Device::open("cpu"));
  std::vector<float> memory(64 + 6 + 6);
  const TensorView out(&memory[64], DType::float32, {2, 3});
  const TensorView other(&memory[70], DType::float32, {2, 3});
  const auto error = [&](std::string_view epilogue, const std::vector<TensorView>& operands) {
    return error_of([&] {
      matmul({memory.data(), DType::float32, {2, 32}}, w, out, {.epilogue = epilogue, .operands = operands});
    });
  };
  CHECK(error("", {other}) == Holds{"no epilogue"});
  CHECK(error("y * a[1]", {other}) == Holds{"epilogue reads a[1], but the number of operands is 1"});
  CHECK(error("y", {other, other, other, other, other}) == Holds{"operands has 5 tensors; an epilogue takes up to 4"});
  CHECK(error("y", {other, {&memory[70], DType::float32, {2}}}) ==
        Holds{"operands[1] has shape [2]; it must broadcast to out's, [2, 3]"});
  CHECK(error("y", {{&memory[70], DType::int32, {3}}}) == Holds{"operands[0] is int32"});
  CHECK(error("y", {{&memory[64], DType::float32, {3}}}) == Holds{"memory that operands[0] spans"});
  CHECK(error("y + z", {}) == Holds{"epilogue, column 5"});
  CHECK(std::isnan(OperandValues<1>{{2}}[1]));
}

TEST_SUITE_END();

}  // namespace
}  // namespace rudajit::test
