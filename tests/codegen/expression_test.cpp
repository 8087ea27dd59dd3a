// A user's expression as a parameter: what is refused, what the source holds, and where errors point.
#include "codegen/expression.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <thread>

#include "codegen/compiler.hpp"
#include "rudajit/error.hpp"
#include "runtime/binaries.hpp"
#include "runtime/device/backend.hpp"
#include "support/devices.hpp"
#include "support/system.hpp"

namespace rudajit::test {
namespace {

constexpr std::array<std::string_view, 1> built_in{"first"};
constexpr std::array<std::string_view, 2> variables{"a", "b"};
constexpr std::array<Parameter, 1> parameters{{{.name = "op",
                                                .kind = Parameter::Kind::expression,
                                                .choices = built_in,
                                                .scope = "rudajit::expression",
                                                .variables = variables}}};
constexpr const Parameter& op = parameters[0];
constexpr std::string_view source = R"(#include "common/base.hpp"
namespace rudajit::expression { struct first { template <class R> static R of(float a, float) { return a; } }; }
template <class Op> struct Apply {
  struct Arguments { float* p; };
  static constexpr int threads = 1, blocks_per_sm = 1;
  static void run(const Arguments& x, long long = 0, void* = nullptr) { x.p[2] = Op::template of<float>(x.p[0], x.p[1]); }
};)";

constexpr KernelTemplate apply_template(bool cuda) {
  return {.name = "apply",
          .header = "test.hpp",
          .symbol = "Apply",
          .cuda = cuda,
          .parameters = parameters,
          .summary = "",
          .source = source};
}

constexpr std::array templates{apply_template(false), apply_template(true)};

Variant variant_of(std::string_view text, const Target& target = {}) {
  return {templates[target.is_cuda() ? 1 : 0], target, {op.parse(text)}};
}

float evaluate(const Device& device, std::string_view text, float a, float b) {
  const DeviceArray<float> values(device, {a, b, 0});
  const float* arguments = values.data();
  device.backend().launch({.variant = variant_of(text, device.backend().target())},
                          static_cast<const void*>(&arguments), {});
  return values.read()[2];
}

void check_blame(const char* target_name) {
  const auto error = [&](std::string_view text) {
    const Variant variant = variant_of(text, Target::named(target_name));
    return error_of(
        [&] { static_cast<void>(compiler_for(variant.target).compile(variant, generate_source(variant), {})); });
  };
  const std::string unknown = error("a + c");
  CHECK(unknown.starts_with("op, column 5: "));
  CHECK(unknown == Holds{"\n  a + c\n      ^\n"});
  CHECK(error("  a +").starts_with("op, column 6: "));
  CHECK(error("a + // first\n\tnonesuch(b)").starts_with("op, line 2, column 2: "));
  CHECK(error("a = b").starts_with("op, column "));
  CHECK(error("&a").starts_with("op, column 1: "));
  CHECK(error("exp(&a)").starts_with("op"));
}

}  // namespace

TEST_CASE("an expression that could reach into the code around it is refused, with its column") {
  for (const auto& [text, column] : std::initializer_list<std::pair<std::string_view, int>>{{"a + b)", 6},
                                                                                            {"a) + (b", 2},
                                                                                            {"(a + b", 1},
                                                                                            {"(a + b]", 7},
                                                                                            {"a; }", 2},
                                                                                            {"a, b", 2},
                                                                                            {"a /* b", 3},
                                                                                            {"a + b \\", 7},
                                                                                            {"#define a b", 1},
                                                                                            {"a %> b", 3},
                                                                                            {"a + 'b", 5},
                                                                                            {"a + '\\'", 5},
                                                                                            {"a + \"b", 5},
                                                                                            {{"a\0b", 3}, 2},
                                                                                            {"", 1},
                                                                                            {"// a", 1}}) {
    CAPTURE(text);
    CHECK_THROWS_AS(variant_of(text), CompileError);
    CHECK(error_of([&] { variant_of(text); }).starts_with("op, column " + std::to_string(column) + ": "));
  }
  CHECK_THROWS_AS(variant_of(std::string(max_expression_bytes + 1, 'a')), ArgumentError);
  CHECK_THROWS_AS(Variant(templates[0], {}, {1 << 30}), ArgumentError);
}

TEST_CASE("an expression is part of the key, and its text gives the same key again") {
  const auto key = [](const Variant& variant) { return cache_key(variant, generate_source(variant), 0).hex(); };
  const Variant variant = variant_of("a == ')' ? 1'000\r\n: b // (");
  CHECK(op.text(variant.values[0]) == "a == ')' ? 1'000  : b");
  CHECK(variant.describe() == R"(apply op='a == '\'')'\'' ? 1'\''000  : b' --target x86-64)");
  CHECK(key(variant_of(op.text(variant.values[0]))) == key(variant));
  CHECK(key(variant_of("a + b")) != key(variant_of("a - b")));
  CHECK(variant_of("first").describe() == "apply op=first --target x86-64");
  CHECK(op.accepts() == "first, or a C++ expression in a, b");
}

TEST_CASE("threads that bring the same expressions get the same values") {
  std::array<std::vector<int>, 4> values;
  {
    std::vector<std::jthread> threads;
    threads.reserve(values.size());
    for (std::vector<int>& own : values) {
      threads.emplace_back([&own] {
        for (int i = 0; i < 1000; ++i) own.push_back(op.parse("a + " + std::to_string(i)));
      });
    }
  }
  for (const std::vector<int>& own : values) CHECK(own == values[0]);
  CHECK(op.text(values[0][999]) == "a + 999");
}

TEST_CASE("an expression computes the same on every device") {
  for (const Device& device : devices()) {
    CAPTURE(device.name());
    CHECK(evaluate(device, "first", 2, 3) == 2);
    CHECK(evaluate(device, "[&] { auto c = max(a, b); return c * c; }() + clamp(abs(-a), 0, 1) // \\", 2, 3) == 10);
    CHECK(evaluate(device,
                   "sin(a) + cos(a) + erf(b) + log1p(b) + expm1(a) + pow(a, b) + pow(10.0, a) + hypot(a, b) + "
                   "fmod(b, a) + tanh(a) + isnan(min(a, sqrt(-b)))",
                   2, 3) == doctest::Approx(std::sin(2) + std::cos(2) + std::erf(3) + std::log(4) + std::expm1(2) +
                                            108 + std::sqrt(13) + 1 + std::tanh(2) + 1));
  }
}

TEST_CASE("NVRTC's error points into the expression") { check_blame("sm_90"); }

TEST_CASE("Clang's error points into the expression" * doctest::test_suite("host compiler")) { check_blame("x86-64"); }

}  // namespace rudajit::test
