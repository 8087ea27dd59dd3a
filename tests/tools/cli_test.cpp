#include "support/cli.hpp"

#include <doctest/doctest.h>

#include <filesystem>
#include <set>

#include "codegen/environment.hpp"
#include "rudajit/format.hpp"
#include "support/devices.hpp"
#include "support/models.hpp"

namespace rudajit::test {
namespace {

using support::GgufWriter;
using Arguments = std::vector<std::string>;
using nlohmann::json;

/// The JSON of a command that must succeed.
json json_of(Arguments arguments) {
  arguments.emplace_back("--json");
  const CliResult result = rudajit_cli(arguments);
  INFO(result.out << result.err);
  REQUIRE(result.status == 0);
  return result.json();
}

/// stderr of a command that must end with this status.
std::string complaint_of(int status, const Arguments& arguments) {
  const CliResult result = rudajit_cli(arguments);
  INFO(result.out << result.err);
  CHECK(result.status == status);
  return result.err;
}

std::string first_device() { return devices().front().name(); }

struct SmallModel {
  SmallModel() {
    add_random_tensor(writer, "matrix", "q8_0", {40, 64});
    add_random_tensor(writer, "experts", "q8_0", {3, 16, 64});
    add_random_tensor(writer, "norm", "q8_0", {64});
    path = folder.save(writer);
  }

  ModelFolder folder;
  GgufWriter writer;
  std::string path;
};

TEST_CASE("every command has help") {
  for (const char* command : {"run", "warm", "tune", "emit", "kernels", "doctor", "cache", "sample"}) {
    CHECK(rudajit_cli({"--help"}).out == Holds{command});
    const CliResult help = rudajit_cli({command, "--help"});
    CHECK(help.status == 0);
    CHECK(help.out == Holds{"--cache-dir"});
    CHECK(help.out == Holds{"--json"});
  }
  CHECK(rudajit_cli({"--version"}).out.starts_with("rudajit "));
}

TEST_CASE("wrong usage exits with 2, and names what is wrong") {
  CHECK(complaint_of(2, {}) == Holds{"Usage"});
  CHECK(complaint_of(2, {"walk"}) == Holds{"\"walk\" is not a command. The commands are run, warm"});
  CHECK(complaint_of(2, {"run", "--speed"}) == Holds{"--speed"});
  CHECK(complaint_of(2, {"run", "--rows", "0"}) == Holds{"--rows"});
  CHECK(complaint_of(2, {"run", "--rows", "many"}) == Holds{"--rows"});
  CHECK(complaint_of(2, {"run", "--rows", "1,2"}) == Holds{"one whole number"});
  CHECK(complaint_of(2, {"run", "--precision", "rough"}) == Holds{"exact"});
  CHECK(complaint_of(2, {"run", "--device", "tpu"}) == Holds{"tpu"});
  CHECK(complaint_of(2, {"run", "--tensor", "absent"}) == Holds{"no tensor named \"absent\""});
  CHECK(complaint_of(2, {"warm", "--target", "sm_1"}) == Holds{"sm_1"});
  CHECK(complaint_of(2, {"warm", "--dtype", "int8"}) == Holds{"int8"});
  CHECK(complaint_of(2, {"warm", "--check", "--rebuild"}) == Holds{"--rebuild"});
  CHECK(complaint_of(2, {"tune"}) == Holds{"MODEL"});
  CHECK(complaint_of(2, {"emit"}) == Holds{"KERNEL"});
  CHECK(complaint_of(2, {"emit", "absent"}) == Holds{"absent"});
  CHECK(complaint_of(2, {"emit", "dequantize", "format"}) == Holds{"NAME=VALUE"});
  CHECK(complaint_of(2, {"emit", "dequantize", "format=q4_k", "format=q4_0"}) == Holds{"twice"});
  CHECK(complaint_of(2, {"emit", "dequantize", "format=q4_k; int x"}) == Holds{"format"});
  CHECK(complaint_of(2, {"emit", "dequantize", "--stage", "ir"}) == Holds{"source, ptx, asm or binary"});
}

TEST_CASE("wrong usage is told in the JSON too") {
  CHECK(rudajit_cli({"run", "--speed", "--json"}).json()["error"].get<std::string>() == Holds{"--speed"});
  CHECK(rudajit_cli({"run", "--rows", "0", "--json"}).json()["error"].get<std::string>() == Holds{"--rows"});
}

TEST_CASE("an empty value, as from an unset shell variable, does not pass for the default") {
  CHECK(complaint_of(2, {"run", ""}) == Holds{"MODEL: the value is empty"});
  CHECK(complaint_of(2, {"warm", "", "--check"}) == Holds{"MODEL: the value is empty"});
  CHECK(complaint_of(2, {"warm", "--cache-dir", "", "--check"}) == Holds{"--cache-dir: the value is empty"});
  CHECK(complaint_of(2, {"run", "--device", ""}) == Holds{"--device: the value is empty"});
}

TEST_CASE_FIXTURE(SmallModel, "a number with a leading zero is decimal") {
  CHECK(json_of({"run", path, "--device", first_device(), "--rows", "010"})["results"][0]["rows"] == 10);
}

TEST_CASE("a bad model exits with 1, and the reason is in the JSON too") {
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/model.gguf";
  write_text(path, "version https://git-lfs.github.com/spec/v1\n");
  for (const char* command : {"run", "warm"}) {
    CHECK(complaint_of(1, {command, path}) == Holds{"Git LFS pointer"});
    CHECK(rudajit_cli({command, path, "--json"}).json()["error"].get<std::string>() == Holds{"Git LFS pointer"});
  }
  CHECK(complaint_of(1, {"run", path + ".absent"}) == Holds{"No such file"});
  support::write_file(path, GgufWriter().bytes());
  CHECK(complaint_of(1, {"run", path}) == Holds{"no tensor to run"});
}

TEST_CASE_FIXTURE(SmallModel, "run reports each tensor by what it is, and a second run compiles nothing") {
  add_random_tensor(writer, "token_embd.weight", "q8_0", {40, 64});
  path = folder.save(writer);
  for (const Device device : devices()) {
    const TemporaryFolder cache;
    const Arguments run{"run", "--device", device.name(), "--rows", "2", path, "--cache-dir", cache.path()};
    const json first = json_of(run);
    CHECK(first["compiled"] > 0);
    CHECK(first["disk_hits"] == 0);
    CHECK(first["bound"] == 1e-5);
    Arguments operations;
    for (const json& result : first["results"]) operations.push_back(result["operation"]);
    REQUIRE(operations == Arguments{"matmul", "matmul_selected", "add", "multiply", "matmul", "gather"});
    CHECK(first["results"][1]["shape"] == json{3, 16, 64});
    for (const json& result : first["results"]) {
      CHECK(result["format"] == "q8_0");
      CHECK(result["rows"] == 2);
      CHECK(result["seconds"] > 0);
      CHECK((result["error"] > 0) == result["operation"].get<std::string>().starts_with("matmul"));
      CHECK(result["error"] < 1e-5);
    }

    const json second = json_of(run);
    CHECK(second["compiled"] == 0);
    CHECK(second["disk_hits"] == first["compiled"]);
    CHECK(rudajit_cli(run).out == Holds{"4 of 4 tensors within the bound of 1.0e-05; 0 kernels compiled"});
  }
}

TEST_CASE_FIXTURE(SmallModel, "run exits with 1 when a tensor is out of bound, and still does the others") {
  writer.add_tensor("broken", Format::named("q8_0").gguf_id(), {8, 64},
                    std::vector(16 * std::size_t{34}, std::byte{0xFF}));
  const CliResult result = rudajit_cli({"run", folder.save(writer), "--device", first_device(), "--rows", "2"});
  CHECK(result.status == 1);
  CHECK(result.out == Holds{"broken  OUT OF BOUND"});
  CHECK(result.out == Holds{"3 of 4 tensors within"});
}

TEST_CASE_FIXTURE(SmallModel, "run names a tensor of unknown type, and does the others") {
  writer.add_tensor("future", 137, {8, 64}, {});
  path = folder.save(writer);
  CHECK(complaint_of(0, {"run", path, "--device", first_device(), "--rows", "2"}) ==
        Holds{"\"future\", of the unknown type id 137"});
  CHECK(complaint_of(1, {"run", path, "--tensor", "future"}) == Holds{"type id 137"});
}

TEST_CASE("a tensor's name stays text") {
  const ModelFolder folder;
  const TemporaryFolder cache;
  const std::string name = "../../\"quoted\"\n#error \x1b[2J{}$(id)";
  GgufWriter writer;
  add_random_tensor(writer, name, "q8_0", {40, 64});
  add_random_tensor(writer, "not UTF-8 \xFF\x9B", "q8_0", {40, 64});
  Arguments run{"run", folder.save(writer), "--device", first_device(), "--rows", "2", "--cache-dir", cache.path()};

  const CliResult text = rudajit_cli(run);
  CHECK(text.status == 0);
  CHECK(text.out == Holds{R"(../../\"quoted\"\n#error \x1b[2J{}$(id))"});
  CHECK(text.out.find_first_of("\x1b\xFF\x9B") == std::string::npos);
  CHECK(json_of(run)["results"][1]["name"] == "not UTF-8 \uFFFD\uFFFD");
  run.insert(run.end(), {"--tensor", name});
  const json results = json_of(run)["results"];
  REQUIRE(results.size() == 1);
  CHECK(results[0]["name"] == name);
  for (const std::string& file : cache.files()) CHECK((file + read_text(file)).find("quoted") == std::string::npos);
}

TEST_CASE_FIXTURE(SmallModel, "after warm, run needs no compiler for any number of rows") {
  for (const Device device : devices()) {
    const FreshCache cache;
    const Arguments run{"run", path, "--device", device.name(), "--precision", "fast", "--dtype", "bf16"};
    Arguments warm{"warm", "--target", device.target(), "--precision", "fast", "--dtype", "bf16", path};
    {
      const ScopedVariable never("RUDAJIT_COMPILE", "never");
      CHECK(complaint_of(1, run) == Holds{"rudajit warm"});
    }
    const json built = json_of(warm);
    CHECK(built["compiled"] > 0);
    CHECK(built["targets"] == json{device.target()});

    const ScopedVariable never("RUDAJIT_COMPILE", "never");
    Arguments many_rows = run;
    for (const char* rows : {"1", "2", "7", "9", "20", "65", "300"})
      many_rows.insert(many_rows.end(), {"--rows", rows});
    CHECK(json_of(many_rows)["compiled"] == 0);
    warm.emplace_back("--check");
    CHECK(json_of(warm)["disk_hits"] == built["compiled"]);
  }
}

TEST_CASE_FIXTURE(SmallModel, "warm --check compiles nothing, and fails for what is missing") {
  const FreshCache cache;
  const CliResult result = rudajit_cli({"warm", path, "--target", "x86-64-v3", "--check"});
  CHECK(result.status == 1);
  CHECK(result.out == Holds{"missing: "});
  CHECK(result.out == Holds{"no target is a GPU"});
  CHECK(cache.folder.files().empty());
}

TEST_CASE_FIXTURE(SmallModel, "warm tells once of a cause that fails every variant") {
  const CliResult result =
      rudajit_cli({"warm", path, "--target", "sm_75", "--dtype", "f16", "--precision", "fast", "--cache-dir", path});
  CHECK(result.status == 1);
  CHECK(result.out == Holds{" more\nthe cache cannot be written"});
  CHECK(result.out.find("failed: ") == result.out.rfind("failed: "));
}

TEST_CASE_FIXTURE(SmallModel, "warm makes cubins with no GPU, and reports their driver and registers") {
  const json report = json_of({"warm", path, "--target", "sm_90", "--dtype", "bf16", "--precision", "fast"});
  CHECK(report["oldest_driver"] >= 525);
  CHECK(report["spilling"] == 0);
  REQUIRE(!report["variants"].empty());
  for (const json& variant : report["variants"]) CHECK(variant["registers"] > 0);
}

TEST_CASE_FIXTURE(SmallModel, "tune checks and times every plan, and what it keeps runs with no compiler") {
  const Device device = devices().front();
  if (device.name().starts_with("sim")) return report_skipped("times on the simulator mean nothing");
  const FreshCache cache;
  const auto command = [&](const char* name) {
    return Arguments{name, path, "--device", device.name(), "--rows", "20", "--precision", "fast", "--dtype", "f16"};
  };
  const json report = json_of(command("tune"));
  CHECK(report["wrong"] == 0);
  REQUIRE(report["results"].size() == 1);
  const json& result = report["results"][0];
  CHECK(result["rows"] == 32);
  CHECK(result["seconds"] <= result["default_seconds"]);
  REQUIRE(result["candidates"].size() > 1);
  for (const json& candidate : result["candidates"]) CHECK(candidate.value("seconds", 0.0) > 0);

  const ScopedVariable never("RUDAJIT_COMPILE", "never");
  Arguments run = command("run");
  run.insert(run.end(), {"--tensor", "matrix"});
  CHECK(json_of(run)["out_of_bound"] == 0);
  CHECK(complaint_of(2, {"tune", path, "--rows", "10000"}) == Holds{"1 to 8192 rows"});
}

TEST_CASE("kernels lists what emit takes, and emit gives each stage") {
  const json kernels = json_of({"kernels"})["kernels"];
  REQUIRE(!kernels.empty());
  for (const json& kernel : kernels) {
    const std::string name = kernel["name"];
    Arguments emit{"emit", name, "--target", kernel["device"] == "cuda" ? "sm_90" : "x86-64-v3"};
    for (const json& parameter : kernel["parameters"]) {
      emit.push_back(parameter["name"].get<std::string>() + '=' + parameter["default"].get<std::string>());
    }
    CHECK(json_of(emit)["output"].get<std::string>() == Holds{"rudajit_" + name});
    CHECK(rudajit_cli({"kernels"}).out == Holds{kernel["summary"]});
  }

  const auto emit = [](const char* stage) {
    return Arguments{"emit", "dequantize", "format=q5_k", "--target", "sm_80", "--stage", stage};
  };
  CHECK(rudajit_cli(emit("source")).out == Holds{"q5_k"});
  CHECK(rudajit_cli(emit("ptx")).out == Holds{".target sm_80"});
  CHECK(rudajit_cli({"emit", "dequantize", "--stage", "ptx"}).out == Holds{".target sm_"});
  CHECK(rudajit_cli(emit("binary")).out.starts_with("\177ELF"));
  CHECK(json_of(emit("binary"))["output"].get<std::string>().starts_with("7f454c46"));
}

TEST_CASE("sample writes a model of under 1 MB, and overwrites nothing") {
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/sample.gguf";
  const json written = json_of({"sample", path});
  CHECK(written["bytes"] == std::filesystem::file_size(path));
  CHECK(std::filesystem::file_size(path) < 1'000'000);
  CHECK(complaint_of(1, {"sample", path}) == Holds{"exists"});
}

TEST_CASE("run with no model is right in every format") {
  for (const Device device : devices()) {
    const json report = json_of({"run", "--device", device.name(), "--rows", "32"});
    std::set<std::string> formats;
    for (const json& result : report["results"]) formats.insert(result["format"].get<std::string>());
    CHECK(formats.size() == Format::all().size());
    CHECK(report["out_of_bound"] == 0);
  }
}

TEST_CASE("a real model is within its bounds, compiles once, and warms for sm_90 with no spill") {
  const std::string model = environment("RUDAJIT_TEST_MODEL");
  if (model.empty()) return report_skipped("RUDAJIT_TEST_MODEL names no model; make test-full makes one");
  const FreshCache cache;
  for (const char* precision : {"exact", "fast"}) {
    const Arguments run{"run", model, "--precision", precision};
    CHECK(json_of(run)["results"].size() > 100);
    CHECK(json_of(run)["compiled"] == 0);
  }
  CHECK(json_of({"warm", model, "--target", "sm_90"})["spilling"] == 0);
}

}  // namespace
}  // namespace rudajit::test
