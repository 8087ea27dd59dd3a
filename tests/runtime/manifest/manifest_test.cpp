// Reading manifests, and recording them.
#include "runtime/manifest/manifest.hpp"

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <set>

#include "runtime/binaries.hpp"
#include "runtime/manifest/record.hpp"
#include "runtime/ops/catalog.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/programs.hpp"
#include "support/system.hpp"

namespace rudajit::test {
namespace {

using Descriptions = std::set<std::string>;

constexpr Target v3{.cpu = CpuLevel::x86_64_v3};
constexpr Target sm_90{.sm = 90};

constexpr std::string_view packs = R"(# Two formats.
[[kernel]]
name = "pack"
parameters = { format = ["q4_k", "q6_k"], big_endian = true }
)";

Descriptions described(const std::vector<Variant>& variants) {
  Descriptions descriptions;
  for (const Variant& variant : variants) descriptions.insert(variant.describe());
  return descriptions;
}

Descriptions read(std::string_view text, const Target& target = v3) {
  return described(manifest_variants(text, target));
}

std::string mistake_in(const std::string& text) {
  return error_of([&] { read(text); });
}

Variant pack(const Target& target, int format, bool big_endian = false) {
  return {template_named("pack", target.is_cuda()), target, {format, big_endian ? 1 : 0}};
}

std::string repeated(std::string_view text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

}  // namespace

TEST_CASE("a kernel's table stands for each combination of its lists, and the defaults") {
  CHECK(read(packs) == Descriptions{"pack format=q4_k big_endian=true --target x86-64-v3",
                                    "pack format=q6_k big_endian=true --target x86-64-v3"});
  CHECK(read("[[kernel]]\nname = 'pack'\n[kernel.parameters]\nbig_endian = [false, true, true]", sm_90) ==
        Descriptions{"pack format=q4_k big_endian=false --target sm_90",
                     "pack format=q4_k big_endian=true --target sm_90"});
}

TEST_CASE("an operation's table stands for what a model with such tensors needs") {
  std::vector<Variant> expected;
  for (const char* format : {"q4_0", "iq2_xs"}) {
    for (const std::vector<std::int64_t>& shape : {std::vector<std::int64_t>{64, 256}, {4096, 4096}}) {
      std::ranges::copy(variants_for({Format::named(format), shape}, sm_90, std::array{DType::bfloat16},
                                     std::array{Precision::exact, Precision::fast}),
                        std::back_inserter(expected));
    }
  }
  const Descriptions got = read(
      "[[operation]]\nname = 'matmul'\nformat = ['q4_0', 'iq2_xs']\nshape = [[64, 256], [4096, 4096]]\ndtype = 'bf16'",
      sm_90);
  CHECK(got == described(expected));
  CHECK(got.size() > 10);
}

TEST_CASE("an entry gives each combination once, also where one key decides which others are read") {
  const auto tables = manifest::read_tables("[[operation]]\na = [1, 2]\nb = ['x', 'y']\naxes = [0, -1]");
  const std::array chosen{DType::float16, DType::int8};
  ManifestEntry entry(tables.at(0).values, 1, chosen);
  std::vector<std::string> seen;
  do {
    const std::int64_t a = entry.integer("a", 0, 9);
    const std::string b = a == 1 ? entry.text("b") : entry.boolean("absent") ? "true" : "false";
    seen.push_back(fmt::format("{} {} {}", a, b, name_of(entry.dtype(std::array{DType::float32, DType::float16}))));
    CHECK(entry.integer("a", 0, 9) == a);
    CHECK(entry.integers("axes") == std::vector<std::int64_t>{0, -1});
  } while (entry.advance());
  CHECK(seen == std::vector<std::string>{"1 x float16", "1 y float16", "2 false float16", "2 true float16"});
}

TEST_CASE("a manifest as people save it gives the same variants") {
  std::string crlf;
  for (const char c : packs) crlf += c == '\n' ? "\r\n" : std::string(1, c);
  for (const std::string& text :
       {crlf, "\xEF\xBB\xBF" + crlf, "\n\n" + std::string(packs.substr(0, packs.size() - 1))}) {
    CHECK(read(text) == read(packs));
  }
}

TEST_CASE("a mistake in a manifest is named with its line") {
  const std::string matmul = "[[operation]]\nname = 'matmul'\nformat = 'q4_k'\n";
  const std::string kernel = "\n[[kernel]]\nname = 'pack'\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"# nothing\n", "manifest: it holds no [[operation]]"},
      {"\n[[kernel]\n", "manifest:2: "},
      {"\n\n[kernel]\nname = 'pack'", ":3: kernel: write [[kernel]]"},
      {"\n[=", "manifest:2: "},
      {"\n[[kernel]]\nna\u00efve = 1", "manifest:3: "},
      {"[[kernel]]\nname = \u00e9", "manifest:2: "},
      {"\n[[kernels]]", ":2: \"kernels\" is neither"},
      {"\n[[operation]]\n", ":2: name: it is missing"},
      {"[[operation]]\nname = 'matmull'", ":2: operation: \"matmull\" is none of"},
      {matmul, ":1: shape: it is missing"},
      {matmul + "shpe = [1, 256]", ":4: matmul has no \"shpe\", only name, target, format, shape"},
      {matmul + "shape = '1x256'", ":4: shape: got \"1x256\", but it takes whole numbers in brackets"},
      {matmul + "shape = [1, 256.0]", ":4: \"shape\" takes whole numbers"},
      {matmul + "shape = [-1, 256]", ":4: shape: got [-1, 256]"},
      {matmul + "shape = [4294967296, 4294967296]", ":4: shape: got"},
      {matmul + "shape = [\n[1, 256],\n[1, 896],\n]", ":6: width is 896"},
      {matmul + "shape = [1, 256]\ndtype = [\n'f32',\n'int8']",
       ":7: dtype: got \"int8\", but it takes float32, float16"},
      {matmul + "shape = [1, 256]\ndtype = []", ":5: dtype: the list is empty"},
      {matmul + "shape = [1, 256]\nprecision = 'rough'", ":5: precision"},
      {matmul + "shape = [1, 256]\nbig_endian = 'yes'", ":5: big_endian: got \"yes\", but it takes true or false"},
      {matmul + "format = 'q4_0'", ":4: "},
      {kernel + "target = 'sm_1'", ":4: target: \"sm_1\" is none of"},
      {kernel + "format = 'q4_k'", ":4: [[kernel]] has no \"format\", only name, target, parameters"},
      {kernel + "parameters = 1", ":4: parameters: it takes a table"},
      {kernel + "[kernel.parameters]\nrows = 1", ":5: pack has no \"rows\", only format, big_endian"},
      {kernel + "[kernel.parameters]\nformat = \"q4_k\\n#include \\\"../x\\\"\"", ":5: parameter format: got"},
      {kernel + "target = 'sm_80'\nparameters.format = 'q9'", ":5: parameter format: got \"q9\""},
      {"[[kernel]]\nname = 'matmul_stream'\ntarget = 'x86-64'", ":3: target: matmul_stream has no kernel for x86-64"},
      {std::string("\xFF\xFE[\0[\0", 6), ":1: a manifest is text in UTF-8"},
  };
  for (const auto& [text, message] : cases) CHECK(mistake_in(text) == Holds{message});
}

TEST_CASE("a manifest past a limit is refused") {
  CHECK(mistake_in("[[kernel]]\nname = 'pack'\nparameters.format = [" + repeated("'f32',", 200) +
                   "]\nparameters.big_endian = [" + repeated("true,", 200) + ']') ==
        Holds{":1: its lists make more than 10000"});
  CHECK(mistake_in("\n" + repeated("a.", 1'000'000) + "a = 1") == Holds{":2: a line may have at most"});
  CHECK(mistake_in("a = " + repeated("[", 1'000'000)) == Holds{"maximum nested value depth"});
  CHECK(error_of([] { manifest::read_text("/dev/zero"); }) == Holds{"at most 16 MiB"});
  CHECK(error_of([] { manifest::read_text("/absent.toml"); }) == "/absent.toml: No such file or directory");
  CHECK(error_of([] { manifest::read_text("/"); }) == "/: Is a directory");
}

TEST_CASE("a table's own target counts unless targets are named, and the simulator's stands for the GPU's") {
  const std::string text =
      "[[kernel]]\nname = 'pack'\ntarget = ['sim:sm_90a', 'x86-64']\n[[kernel]]\nname = 'matmul_stream'";
  const auto targets_of = [&](const ManifestScope& scope, const std::vector<std::string>& left_out) {
    VariantSet variants;
    CHECK(add_manifest("m", text, scope, variants) == left_out);
    std::vector<std::string> names;
    for (const Variant& variant : variants.list()) names.push_back(variant.target.name());
    return fmt::format("{}", fmt::join(names, " "));
  };
  CHECK(targets_of({std::array{v3}, false}, {"m:4: matmul_stream is for GPUs"}) == "sim:sm_90a x86-64");
  CHECK(targets_of({std::array{sm_90}, true}, {}) == "sm_90a sm_90");
  CHECK(targets_of({std::array{Target{.sm = 80}, v3}, true}, {"m:1: pack is for sim:sm_90a"}) == "sm_80");
}

TEST_CASE("every template is read back as it was recorded, with any expression") {
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/new/record.toml";
  const ScopedVariable record("RUDAJIT_RECORD", path);
  std::vector<Variant> used;
  for (const KernelTemplate* kernel : builtin_templates()) {
    std::vector<int> values;
    for (const Parameter& parameter : kernel->parameters) {
      const bool is_code = parameter.kind == Parameter::Kind::expression;
      values.push_back(is_code ? parameter.parse("'\"' + '\\\\' +\n\t'#'") : parameter.default_value);
    }
    record_use(used.emplace_back(*kernel, kernel->cuda ? Target{.sm = 90, .arch_specific = true} : v3, values));
  }
  record_use(ramp_variant(v3, 1));
  VariantSet variants;
  add_manifest(path, read_text(path), {}, variants);
  CHECK(described(variants.list()) == described(used));
}

TEST_CASE("any text is read back as it was quoted") {
  const std::string text = "\"\\\n\t\x01\x7f'#\u00e9]]";
  const auto tables = manifest::read_tables("[[kernel]]\nname = " + manifest::quoted(text));
  CHECK(std::get<std::string>(tables.at(0).values.at("name").data) == text);
}

TEST_CASE("16 processes record into one manifest, each variant once, and what a person wrote stays") {
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/record.toml";
  write_text(path, "# Mine, with no line end");
  const ScopedVariable record("RUDAJIT_RECORD", path);
  std::deque<Child> children;
  for (int i = 0; i < 16; ++i) {
    children.emplace_back([i] {
      for (int step = 0; step < 15; ++step) record_use(pack(v3, (i + step) % 30));
      return true;
    });
  }
  for (Child& child : children) CHECK(child.succeeds());
  CHECK(read_text(path).starts_with("# Mine, with no line end\n"));
  CHECK(manifest::read_tables(read_text(path)).size() == 30);
  CHECK(read(read_text(path)).size() == 30);
  CHECK(folder.files().size() == 1);
}

TEST_CASE("a miss is recorded too, and a file that is no manifest is left as it is") {
  const FreshCache cache;
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/record.toml";
  const ScopedVariable never("RUDAJIT_COMPILE", "never");
  const ScopedVariable record("RUDAJIT_RECORD", path);
  CHECK(error_of([] { obtain_binary(pack(v3, 0)); }) == Holds{"No cache holds"});
  CHECK(manifest_variants(read_text(path), v3) == std::vector{pack(v3, 0)});

  const std::string other = folder.path() + "/pyproject.toml";
  write_text(other, "[project]\n");
  for (const std::string& slip : {other, folder.path(), other + "/below"}) {
    const ScopedVariable wrong("RUDAJIT_RECORD", slip);
    record_use(pack(v3, 0));
  }
  CHECK(read_text(other) == "[project]\n");
}

}  // namespace rudajit::test
