// `rudajit warm` with manifests, failures and signals, and the scripts around it.
#include <doctest/doctest.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <thread>

#include "codegen/environment.hpp"
#include "runtime/cache_settings.hpp"
#include "support/cli.hpp"
#include "support/devices.hpp"
#include "support/models.hpp"
#include "support/programs.hpp"

namespace rudajit::test {
namespace {

namespace fs = std::filesystem;
using Arguments = std::vector<std::string>;

struct Workplace {
  [[nodiscard]] std::string manifest(const std::string& text) const {
    write_text(folder.path() + "/kernels.toml", text);
    return folder.path() + "/kernels.toml";
  }

  [[nodiscard]] std::string model(const std::string& name, const char* format = "f32") const {
    fs::create_directories(fs::path(folder.path() + '/' + name).parent_path());
    support::GgufWriter writer;
    add_random_tensor(writer, "matrix", format, {16, 32});
    return folder.save(writer, name);
  }

  /// For one activation type and precision, which is few kernels.
  static Arguments narrow(Arguments arguments) {
    arguments.insert(arguments.end(), {"--dtype", "f32", "--precision", "exact", "--json"});
    return arguments;
  }

  static bool has_scripts() {
    const bool has = fs::exists(script("warm_models.sh"));
    if (!has) report_skipped("the source tree is not here");
    return has;
  }
  static std::string script(const char* name) { return source_folder() + "/tools/" + name; }

  FreshCache cache;
  ModelFolder folder;
  ScopedVariable path{"PATH", build_folder() + "/bin:" + environment("PATH")};
};

}  // namespace

TEST_CASE_FIXTURE(Workplace,
                  "a manifest's mistake stops warm before it compiles, and so does a target with no kernel") {
  const std::string wrong = manifest("[[kernel]]\nname = 'pack'\n\n[[kernel]]\nname = 'pak'\n");
  const CliResult result = rudajit_cli({"warm", "--manifest", wrong});
  CHECK(result.status == 1);
  CHECK(result.err == Holds{wrong + ":5: kernel: \"pak\" is none of"});

  const std::string recorded = manifest("[[kernel]]\nname = 'pack'\ntarget = 'sm_80'\n");
  const CliResult gate = rudajit_cli({"warm", "--manifest", recorded, "--target", "sm_90", "--check"});
  CHECK(gate.status == 2);
  CHECK(gate.err == Holds{"nothing that was given is for sm_90 (" + recorded + ":1: pack is for sm_80)"});
  CHECK(rudajit_cli({"warm", "--set", "format=f32"}).status == 2);
  CHECK(rudajit_cli({"warm", "--kernel", "pack", "--set", "rows=1"}).status == 2);
  CHECK(cache.folder.files().empty());
}

TEST_CASE_FIXTURE(Workplace, "warm goes on past a variant that does not compile, and names it") {
  // Tensor cores for bf16 came with sm_80.
  const std::string path = manifest("[[kernel]]\nname = ['matmul_tiles', 'convert']\ntarget = 'sm_75'\n");
  const CliResult result = rudajit_cli({"warm", "--manifest", path, "--jobs", "1", "--json"});
  CHECK(result.status == 1);
  CHECK(result.json()["targets"] == nlohmann::json{"sm_75"});
  CHECK(result.json()["compiled"] == 1);
  CHECK(result.json()["variants"][0]["error"].get<std::string>() == Holds{"needs sm_80"});
}

TEST_SUITE("host compiler") {
  TEST_CASE_FIXTURE(Workplace, "warm keeps what it built before Ctrl-C, and goes on from there") {
    const std::string path = manifest(
        "[[kernel]]\nname = 'pack'\nparameters = { format = ['f32', 'f16', 'bf16', 'q8_0'], big_endian = [false, true] "
        "}");
    const Arguments warm{build_folder() + "/bin/rudajit", "warm", "--manifest", path, "--jobs", "1", "--json"};
    const CliResult first = run_program(warm, [&](int process) {
      // The lock of the first compile.
      for (int i = 0; i < 60'000 && cache.folder.files().empty(); ++i)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      kill(process, SIGINT);
    });
    CHECK(first.status == 1);
    CHECK(first.err == Holds{"interrupted"});
    const int built = first.json()["compiled"];
    CHECK(built > 0);
    CHECK(cache.folder.files().size() == built);
    const CliResult second = run_program(warm);
    CHECK(second.status == 0);
    CHECK(second.json()["disk_hits"] == built);
    CHECK(second.json()["compiled"] == 8 - built);
  }

  TEST_CASE_FIXTURE(Workplace, "what a run recorded is all that it needs") {
    const std::string recorded = folder.path() + "/recorded.toml";
    const Arguments run = narrow({"run", model("model.gguf"), "--device", "cpu"});
    int used = 0;
    {
      const ScopedVariable record("RUDAJIT_RECORD", recorded);
      used = rudajit_cli(run).json()["compiled"];
    }
    const FreshCache elsewhere;
    const ScopedVariable never("RUDAJIT_COMPILE", "never");
    CHECK(rudajit_cli(run).status == 1);
    CHECK(rudajit_cli({"warm", "--manifest", recorded, "--json"}).json()["compiled"] == used);
    CHECK(rudajit_cli(run).status == 0);
  }

  TEST_CASE_FIXTURE(Workplace, "warm_models.sh warms each model below a folder, also after a bad one") {
    if (!has_scripts()) return;
    const std::string tool = script("warm_models.sh");
    CHECK(run_program({tool, folder.path()}).err == Holds{"no .gguf file"});
    CHECK(run_program({tool, folder.path() + "/absent"}).status == 2);

    const std::string blob = model("blobs/1234", "f16");
    const std::string odd = model("models/a \"b\"\n$(c)/-d.GGUF");
    fs::create_symlink(blob, folder.path() + "/models/linked.gguf");
    write_text(folder.path() + "/models/._linked.gguf", "of macOS");
    write_text(folder.path() + "/models/0.gguf", "version https://git-lfs.github.com/spec/v1\n");
    const Arguments warm = narrow({tool, folder.path() + "/models"});
    const CliResult result = run_program(warm);
    CHECK(result.status == 1);
    CHECK(result.err == Holds{"Git LFS pointer"});
    CHECK(rudajit_cli(narrow({"warm", blob, odd, "--check"})).status == 0);
    fs::remove(folder.path() + "/models/0.gguf");
    CHECK(run_program(warm).status == 0);
  }

  TEST_CASE_FIXTURE(Workplace, "make_deployable.sh makes a whole, read-only cache, or none") {
    if (!has_scripts()) return;
    const std::string path = model("models/model.gguf");
    const std::string output = folder.path() + "/the kernels";
    const std::string tool = script("make_deployable.sh");
    CHECK(run_program({tool, output, path + ".absent"}).status == 1);
    CHECK(run_program({tool, output, path, "--cache-dir", cache.folder.path()}).status == 2);
    CHECK(run_program({tool, output, path, "--help"}).status == 2);
    CHECK(run_program({tool, output, "--target", "native"}).err == Holds{"name the models"});
    CHECK_FALSE(fs::exists(output));

    // It must not rely on what this machine's caches hold.
    rudajit_cli({"warm", "--kernel", "pack", "--set", "format=f32"});
    const std::array<std::string_view, 1> name{"plans"};
    const cache::Key plans(name, cache::FileKind::kept);
    current_disk_cache()->find_or_build(plans, [] { return cache::Entry(); });
    const Arguments make = narrow({tool, output, "--tuned-from", cache.folder.path(), folder.path() + "/models"});
    {
      const ScopedVariable others("RUDAJIT_CACHE_PATH", cache.folder.path());
      const ScopedVariable small("RUDAJIT_CACHE_SIZE", "1k");
      const CliResult made = run_program(make);
      INFO(made.err);
      REQUIRE(made.status == 0);
    }
    CHECK(fs::status(output).permissions() == fs::perms{0555});
    CHECK(fs::status(output + '/' + plans.file_name()).permissions() == fs::perms{0444});
    CHECK_FALSE(fs::exists(output + ".partial"));
    CHECK(run_program(make).err == Holds{"exists"});

    const FreshCache elsewhere;
    const ScopedVariable shipped("RUDAJIT_CACHE_PATH", output);
    const ScopedVariable never("RUDAJIT_COMPILE", "never");
    CHECK(rudajit_cli(narrow({"run", path, "--device", "cpu"})).status == 0);
    fs::permissions(output, fs::perms::owner_all);
  }
}

}  // namespace rudajit::test
