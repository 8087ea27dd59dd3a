// What matrix_exp computes, in each of its kernels.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "codegen/target.hpp"
#include "common/matrix_exp/schemes.hpp"
#include "support/devices.hpp"
#include "support/matmul_case.hpp"
#include "support/matrix_exp_case.hpp"

namespace rudajit::test {
namespace {

using enum DType;
constexpr double infinity = std::numeric_limits<double>::infinity();

/// These orders take every kernel of each device: see the test of the plans.
constexpr std::array kernel_orders{2, 9, 20, 37, 97};
constexpr ExpCall singles{};
constexpr ExpCall doubles{.dtype = float64};

int usual_count(int order) { return order <= 8 ? 139 : (order <= 32 ? 19 : (order <= 64 ? 7 : 2)); }

void check_random(Device device, const ExpCall& call, int order) {
  check_matrix_exp(device, call, random_matrices(call, order, usual_count(order)));
}

/// Copies of a 2 x 2 block along the diagonal, and zeros.
std::vector<Complex> blocks_of(std::array<double, 4> block, int order) {
  std::vector<Complex> entries(std::size_t{1} * order * order);
  for (int first = 0; first + 1 < order; first += 2) {
    for (int i = 0; i < 4; ++i) entries[(first + i / 2) * order + first + i % 2] = block[i];
  }
  return entries;
}

/// Each entry of the first block is right to `tolerance` of its own size.
void check_block(std::span<const Complex> got, int order, std::array<double, 4> expected, double tolerance) {
  for (int i = 0; i < 4; ++i) {
    CHECK_MESSAGE(std::abs(got[i / 2 * order + i % 2] - expected[i]) <= tolerance * std::abs(expected[i]), "entry ", i,
                  " is ", got[i / 2 * order + i % 2].real(), ", not ", expected[i]);
  }
}

template <class Body>
void for_each_kernel(const Body& body) {
  for (const Device device : devices()) {
    for (const int order : kernel_orders) {
      INFO(device.name(), ", order ", order);
      body(device, order);
    }
  }
}

using Polynomial = std::array<long double, 19>;

Polynomial expand(const expm::Term& term) {
  Polynomial polynomial{};
  for (int i = 0; const int power : {0, 1, 2, 3, 6}) polynomial[power] = term.weight[i++];
  return polynomial;
}

/// sum + a b
Polynomial add_product(Polynomial sum, const Polynomial& a, const Polynomial& b) {
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; j < b.size(); ++j) {
      if (a[i] * b[j] != 0) sum.at(i + j) += a[i] * b[j];
    }
  }
  return sum;
}

TEST_SUITE_BEGIN("matrix_exp");

TEST_CASE("each polynomial expands to Taylor's, and is exact to rounding within its reach") {
  for (const int degree : {1, 2, 4, 8, 12, 18}) {
    CAPTURE(degree);
    const expm::Scheme scheme = expm::scheme_of(degree);
    const auto term = [&](expm::Slot slot) { return expand(scheme.terms[slot]); };
    const Polynomial middle = add_product(term(expm::middle), term(expm::left), term(expm::right));
    const Polynomial outer = add_product(term(expm::outer), middle, {scheme.products == 2 ? scheme.feed : 0});
    const Polynomial taylor = add_product(term(expm::result), outer, middle);
    for (int k = 0; k < std::ssize(taylor); ++k) {
      CHECK_MESSAGE(std::abs(taylor[k] * std::tgamma(k + 1.0L) - (k <= degree ? 1 : 0)) < 1e-15L, "power ", k);
    }
    if (degree < 18) CHECK(term(expm::left) == term(expm::right));

    // The backward error's series is that of 1 - exp(-x) T(x), as far as a float can tell.
    for (const int wide : {0, 1}) {
      const long double x = std::exp2(scheme.log_reach[wide]);
      long double error = 0;
      for (int k = 0; k < 40; ++k) {
        error += std::pow(x, degree + k) / (std::tgamma(degree + 1.0L) * std::tgamma(k + 1.0L) * (degree + k + 1));
      }
      CHECK(static_cast<double>(error * (wide == 1 ? 0x1p53L : 0x1p24L)) == doctest::Approx(1).epsilon(0.005));
    }
  }
}

TEST_CASE("random matrices are within the bound in every arrangement") {
  for_each_kernel([](Device device, int order) {
    for (int in = 0; in < arrangements; ++in) {
      if (order > 32 && !covers_everything(device) && in % 2 == 1) continue;
      check_random(device,
                   {.dtype = (in / 2 + order) % 2 == 0 ? float32 : float64,
                    .in = static_cast<Arrangement>(in),
                    .out = static_cast<Arrangement>((2 * in + order) % arrangements),
                    .in_place = in == order % arrangements},
                   order);
    }
  });
}

/// Pairs of types and kernels; or in a full run, every order up to 33 and a spread of larger ones.
void check_type(ExpCall call, std::initializer_list<int> orders) {
  for (const Device device : devices()) {
    std::vector<int> chosen(orders);
    if (covers_everything(device)) chosen.insert(chosen.end(), {1, 3, 5, 6, 8, 13, 16, 17, 31, 32, 33, 64, 90, 130});
    for (int turn = 0; const int order : chosen) {
      call.in = call.out = Arrangement::dense;
      check_random(device, call, order);
      call.in = static_cast<Arrangement>(1 + (order + turn) % 4);
      call.out = static_cast<Arrangement>(1 + (order / 2 + ++turn) % 4);
      if (order <= 64) check_random(device, call, order);
    }
  }
}

TEST_CASE("types: float32") { check_type(singles, {1, 70}); }
TEST_CASE("types: float64") { check_type(doubles, {1}); }
TEST_CASE("types: float16") { check_type({.dtype = float16}, {4}); }
TEST_CASE("types: bfloat16") { check_type({.dtype = bfloat16}, {16}); }
TEST_CASE("types: complex32") { check_type({.dtype = complex32}, {7}); }
TEST_CASE("types: complex64") { check_type({.dtype = complex64}, {1, 35}); }
TEST_CASE("types: complex128") { check_type({.dtype = complex128}, {21}); }
TEST_CASE("types: planes of float32") { check_type({.planar = true}, {4, 81}); }
TEST_CASE("types: planes of bfloat16") { check_type({.dtype = bfloat16, .planar = true}, {18}); }
TEST_CASE("types: float32 computed in float64") { check_type({.compute = float64}, {5}); }

TEST_CASE("rotations across every degree's threshold give cos and sin, with the same bits alone as in a batch") {
  for_each_kernel([](Device device, int order) {
    for (const ExpCall& call : {singles, doubles}) {
      std::vector<double> angles;
      Matrices a{order, {}};
      for (double angle = 10; angle > 1e-8;
           angle /= order <= 9 || !device.name().starts_with("sim") || covers_everything(device) ? 1.7 : 90) {
        const double t = angles.emplace_back(static_cast<float>(angle));
        std::ranges::copy(blocks_of({0, -t, t, 0}, order), std::back_inserter(a.entries));
      }
      Matrices result = run_matrix_exp(device, call, a);
      const double unit = call.dtype == float32 ? 0x1p-24 : 0x1p-53;
      for (int i = 0; const double t : angles) {
        CAPTURE(t);
        CHECK(std::abs(result[i][0] - std::cos(t)) <= 16 * unit * std::max(1.0, t));
        CHECK(std::abs(result[i][order] - std::sin(t)) <= 16 * unit * t);
        if (i % 3 == 1) CHECK(run_matrix_exp(device, call, a.only(i)).entries == result.only(i).entries);
        ++i;
      }
    }
  });
}

TEST_CASE("an entry that is not finite makes that matrix NaN, and leaves its neighbours' bits") {
  for_each_kernel([](Device device, int order) {
    const ExpCall call = order % 2 == 0 ? doubles : singles;
    Matrices a = random_matrices(call, order, 5);
    const Matrices clean = run_matrix_exp(device, call, a);
    a[1].front() = -infinity;
    a[2].back() = -std::nan("");
    a[4][order] = infinity;
    Matrices result = run_matrix_exp(device, call, a);
    for (const int i : {0, 3}) CHECK(result.only(i).entries == clean.only(i).entries);
    for (const int i : {1, 2, 4}) CHECK(std::ranges::all_of(result[i], [](Complex x) { return std::isnan(x.real()); }));
  });
}

TEST_CASE("order 1 is the exponential of a number, out to infinity") {
  for (const Device device : devices()) {
    for (const ExpCall& call : {singles, doubles, ExpCall{.dtype = complex64}}) {
      const auto got =
          run_matrix_exp(device, call, {1, {infinity, -infinity, 0, 800, -800, 80, -80, std::nan("")}}).entries;
      CHECK(std::vector(got.begin(), got.begin() + 5) == std::vector<Complex>{infinity, 0, 1, infinity, 0});
      CHECK(std::abs(got[5] / std::exp(80.0) - 1.0) < 3e-7);
      CHECK(std::abs(got[6] / std::exp(-80.0) - 1.0) < 3e-7);
      CHECK(std::isnan(got[7].real()));
    }
    Matrices phases{1, {}};
    for (int k = -40; k < 40; ++k) phases.entries.emplace_back(0, k * 0.75);
    check_matrix_exp(device, {.dtype = complex64}, phases);
    CHECK(std::abs(run_matrix_exp(device, {.dtype = complex64}, {1, {{0, 3e30}}}).entries[0]) == doctest::Approx(1));
  }
}

TEST_CASE("large norms neither overflow the powers nor scale too far") {
  for_each_kernel([](Device device, int order) {
    const auto exp_of = [&](const ExpCall& call, std::array<double, 4> block) {
      return run_matrix_exp(device, call, {order, blocks_of(block, order)}).entries;
    };
    constexpr double e = std::numbers::e;
    check_block(exp_of(singles, {-2000, 2000, 0, 0}), order, {0, 1, 0, 1}, 1e-6);
    check_block(exp_of(singles, {-2e6, -1e6, -1e6, -2e6}), order, {0, 0, 0, 0}, 0);
    check_block(exp_of(singles, {1, 1e5, 0, -1}), order, {e, 1e5 * std::sinh(1), 0, 1 / e}, 1e-5);
    check_block(exp_of(doubles, {1, 1e8, 0, -1}), order, {e, 1e8 * std::sinh(1), 0, 1 / e}, 1e-12);
    check_block(exp_of(doubles, {0, 0, 0, 0}), order, {1, 0, 0, 1}, 0);
    // These take as many squarings as the exponent is large, and their norms overflow.
    if (order > 20 && !covers_everything(device)) return;
    check_block(exp_of(singles, {-3e38, -1e38, -1e38, -3e38}), order, {0, 0, 0, 0}, 0);
    check_block(exp_of(singles, {0, 0x1p100, 0, 0}), order, {1, 0x1p100, 0, 1}, 0);
    if (order <= 9) check_block(exp_of(doubles, {-1.7e308, -1e308, -1e308, -1.7e308}), order, {0, 0, 0, 0}, 0);
  });
}

TEST_CASE("a dominant diagonal does not round many small terms away") {
  for (const Device device : devices()) {
    for (const int order : {20, 37, 70, 97}) {
      Matrices a{order, {}};
      for (const auto& [scale, coupling] : {std::pair{8.0, 4e-4}, {2.0, 2e-4}, {3.0, 0.0}}) {
        for (int i = 0; i < a.size(); ++i) a.entries.emplace_back(scale * (coupling - (i % (order + 1) == 0 ? 1 : 0)));
      }
      check_matrix_exp(device, singles, a);
    }
  }
}

TEST_CASE("matrix_exp is within the bound on a GPU with little shared memory and no f64 tensor cores") {
  for (const Device device : cuda_devices()) {
    if (!device.name().starts_with("sim")) continue;
    check_matrix_exp(Device::open("sim:sm_75"), {.dtype = complex128}, random_matrices({.dtype = complex128}, 50, 1));
  }
}

TEST_CASE("large matrices take turns on a GPU's scratch") {
  for (const Device device : cuda_devices()) {
    const Matrices few = random_matrices(singles, 100, 3);
    Matrices many{few.order, {}};
    const int copies = device.name().starts_with("sim") ? 3 : 200;
    for (int i = 0; i < copies; ++i) many.entries.insert(many.entries.end(), few.entries.begin(), few.entries.end());
    const Matrices expected = run_matrix_exp(device, singles, few);
    const Matrices result = run_matrix_exp(device, singles, many);
    for (int i = 0; i < many.count(); ++i) CHECK(result.only(i).entries == expected.only(i % 3).entries);
    if (!covers_everything(device)) continue;
    for (const ExpCall& call : {singles, doubles}) {
      const int order = device.name().starts_with("sim") ? 260 : 1000;
      check_matrix_exp(device, call, random_matrices(call, order, 3).only(2));
    }
  }
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("host compiler");

TEST_CASE("matrix_exp gives the same bits on any number of threads") {
  const Device cpu = Device::open("cpu");
  for (const auto& [order, count] : {std::pair{2, 20001}, {20, 50}, {128, 1}, {128, 6}}) {
    const Matrices a = random_matrices(singles, order, count);
    const auto on = [&](int threads) {
      const ScopedThreads scope(threads);
      return run_matrix_exp(cpu, singles, a).entries;
    };
    const auto alone = on(1);
    CHECK(on(3) == alone);
    CHECK(on(7) == alone);
  }
  const ScopedThreads scope(3);
  check_matrix_exp(cpu, singles, random_matrices(singles, 128, 1));
}

TEST_CASE("matrix_exp is within the bound at the lower levels of CPU") {
  for (int turn = 0; const std::string level : {"x86-64", "x86-64-v3", "armv8-a"}) {
    if (!cpu_runs(Target::named(level).cpu)) continue;
    const Device device = Device::open("cpu:" + level);
    const std::array calls{ExpCall{.dtype = float16, .planar = true}, ExpCall{.dtype = complex128}, singles, doubles};
    for (const int order : {1, 3, 11, 12, 23, 45, 101}) {
      for (const ExpCall& call : covers_everything(device) ? std::span(calls) : std::span(calls).subspan(turn % 2, 1)) {
        if (covers_everything(device) || order == 3 || order == 45) check_random(device, call, order);
      }
      turn += order == 3 ? 1 : 0;
    }
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace rudajit::test
