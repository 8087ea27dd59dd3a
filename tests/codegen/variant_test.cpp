// Targets, parameters, and the source that a variant becomes.
#include "codegen/variant.hpp"

#include <doctest/doctest.h>

#include "codegen/source.hpp"
#include "rudajit/error.hpp"
#include "runtime/binaries.hpp"
#include "support/system.hpp"

namespace rudajit::test {
namespace {

constexpr std::array<std::string_view, 2> colours{"red", "blue"};
constexpr std::array<Parameter, 3> parameters{{
    {.name = "colour", .kind = Parameter::Kind::type, .choices = colours, .scope = "paint", .folder = "paint"},
    {.name = "tile", .default_value = 16, .min = 16, .max = 64, .step = 16},
    {.name = "wet", .kind = Parameter::Kind::boolean},
}};
constexpr KernelTemplate brush{
    .name = "brush", .header = "brush.cuh", .symbol = "Brush", .cuda = true, .parameters = parameters, .summary = ""};
constexpr Target sm_90{.sm = 90};

std::vector<TemplateFile> brush_files() {
  return {{"brush.cuh", "#include \"handle.hpp\"\n#if RJ_SIM\n#include \"sim/twin.hpp\"\n#endif", "1"},
          {"handle.hpp", "#include \"brush.cuh\"\n#include \"wood.hpp\"", "2"},
          {"wood.hpp", "", "3"},
          {"paint/red.hpp", "", "4"},
          {"paint/blue.hpp", "", "5"},
          {"sim/twin.hpp", "", "6"},
          {"roller.hpp", "", "7"}};
}

std::string key_of(const Variant& variant, std::string_view edited = "", int cuda_major = 13) {
  std::vector<TemplateFile> files = brush_files();
  for (TemplateFile& file : files) {
    if (file.path == edited) file.digest = "edited";
  }
  return cache_key(variant, generate_source(variant, files), cuda_major).hex();
}

}  // namespace

TEST_CASE("a target's name gives the target") {
  for (const std::string name : {"x86-64", "x86-64-v3", "x86-64-v4", "x86-64-v4-vnni", "x86-64-v4-bf16", "armv8-a",
                                 "armv8.2-a", "sm_75", "sm_90", "sm_90a", "sm_121", "sim:sm_80"}) {
    CHECK(Target::named(name).name() == name);
  }
  CHECK(Target::named("sm_90a") == Target{.sm = 90, .arch_specific = true});
  CHECK(Target::named("native").name() != "native");
  for (const char* name : {"", "sm_70", "sm_80a", "sm_090", "avx2", "sim:native"}) {
    CHECK(error_of([&] { Target::named(name); }) == Holds{"x86-64-v3"});
  }
}

TEST_CASE("a value that does not fit is refused, naming the parameter, what came and what fits") {
  CHECK(error_of([] { Variant(brush, sm_90, {0, 24, 0}); }) ==
        "parameter tile: got 24, but it takes 16 to 64 in steps of 16");
  CHECK(error_of([] { Variant(brush, sm_90, {2, 16, 0}); }) == "parameter colour: got 2, but it takes red, blue");
  CHECK_THROWS_AS(Variant(brush, sm_90, {0, 80, 0}), ArgumentError);
  CHECK_THROWS_AS(Variant(brush, sm_90, {0, 16, -1}), ArgumentError);
  CHECK_THROWS_AS(Variant(brush, sm_90, {0, 16}), ArgumentError);
  CHECK_THROWS_AS(Variant(brush, Target{}, {0, 16, 0}), ArgumentError);
}

TEST_CASE("a parameter's text is parsed, and never reaches the source") {
  CHECK(parameters[0].parse("blue") == 1);
  CHECK(parameters[1].parse("48") == 48);
  CHECK(parameters[2].parse("true") == 1);
  for (const Parameter& parameter : parameters) {
    for (const char* text : {"", "16;", "16\n", "red\"", "../red", "true\n#error", "99999999999"}) {
      CHECK_THROWS_AS(static_cast<void>(parameter.parse(text)), ArgumentError);
    }
  }
}

TEST_CASE("the source names each parameter") {
  const Variant variant(brush, Target::named("sm_90a"), {1, 32, 1});
  CHECK(variant.describe() == "brush colour=blue tile=32 wet=true --target sm_90a");
  const std::string source = generate_source(variant).main;
  for (const char* line :
       {"#define RJ_SM 90\n", "#define RJ_SM_SPECIFIC 1\n", "#include \"paint/blue.hpp\"\n",
        "using colour = paint::blue;\n", "constexpr int tile = 32;\n", "constexpr bool wet = true;\n",
        "Brush<comptime::colour, comptime::tile, comptime::wet>", "void rudajit_brush("}) {
    CHECK(source == Holds{line});
  }
}

TEST_CASE("the key changes with every file that a variant includes, and with no other") {
  const Variant variant(brush, sm_90, {0, 16, 0});
  for (const char* path : {"brush.cuh", "handle.hpp", "wood.hpp", "paint/red.hpp"}) {
    CHECK(key_of(variant, path) != key_of(variant));
  }
  for (const char* path : {"roller.hpp", "paint/blue.hpp", "sim/twin.hpp"}) {
    CHECK(key_of(variant, path) == key_of(variant));
  }
  const Variant simulated(brush, Target::named("sim:sm_90"), {0, 16, 0});
  CHECK(key_of(simulated, "sim/twin.hpp") != key_of(simulated));
}

TEST_CASE("the key changes with each value, the target and CUDA's major version") {
  const Variant variant(brush, sm_90, {0, 16, 0});
  CHECK(key_of(variant, "", 12) != key_of(variant));
  for (const Variant& other :
       {Variant(brush, sm_90, {0, 32, 0}), Variant(brush, sm_90, {0, 16, 1}), Variant(brush, sm_90, {1, 16, 0}),
        Variant(brush, Target::named("sm_90a"), {0, 16, 0}), Variant(brush, Target::named("sim:sm_90"), {0, 16, 0})}) {
    CHECK(key_of(other) != key_of(variant));
  }
}

TEST_CASE("embedded templates have the same digest only if they have the same text") {
  REQUIRE_FALSE(embedded_templates().empty());
  for (const TemplateFile& a : embedded_templates()) {
    for (const TemplateFile& b : embedded_templates()) REQUIRE((a.digest == b.digest) == (a.text == b.text));
  }
}

}  // namespace rudajit::test
