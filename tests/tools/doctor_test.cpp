#include <doctest/doctest.h>
#include <sys/stat.h>

#include "support/cli.hpp"
#include "support/system.hpp"

namespace rudajit::test {
namespace {

/// Such as "ok: NVRTC 13.0, ...".
std::string verdict_on(const std::string& subject, const CliResult& result) {
  const nlohmann::json report = result.json();
  for (const nlohmann::json& check : report["checks"]) {
    if (check["subject"] == subject)
      return check["state"].get<std::string>() + ": " + check["detail"].get<std::string>();
  }
  return "not listed";
}

}  // namespace

TEST_SUITE("host compiler") {
  TEST_CASE("doctor finds the compilers, and the devices pass their self-tests") {
    const CliResult result = rudajit_cli({"doctor", "--json"});
    CHECK(result.status == 0);
    CHECK(verdict_on("host compiler", result) == Holds{"ok: Clang"});
    CHECK(verdict_on("CUDA compiler", result) == Holds{"ok: NVRTC"});
    CHECK(verdict_on("device cpu", result) == Holds{"ok: "});
    CHECK(verdict_on("device sim", result) == Holds{"ok: simulated sm_90"});
  }
}

TEST_CASE("doctor says what is missing, and why") {
  const FreshCache cache;
  const TemporaryFolder open_to_all;
  chmod(open_to_all.path().c_str(), 0777);
  write_text(cache.folder.path() + '/' + std::string(32, 'a') + ".rjk", std::string(2048, 'x'));
  write_text(cache.folder.path() + "/other.txt", "x");
  const ScopedVariable path("RUDAJIT_CACHE_PATH", open_to_all.path());
  const ScopedVariable nvrtc("RUDAJIT_NVRTC", "/nowhere");
  const ScopedVariable never("RUDAJIT_COMPILE", "never");

  const CliResult result = rudajit_cli({"doctor", "--json"});
  CHECK(result.status == 0);
  CHECK(verdict_on("CUDA compiler", result) == Holds{"missing: RUDAJIT_NVRTC: /nowhere"});
  CHECK(verdict_on("cache", result) == "ok: " + cache.folder.path() + ", 1 entries in 2 KiB");
  CHECK(verdict_on("read-only cache", result) == Holds{"every user can write"});
  CHECK(verdict_on("device cpu", result) == Holds{"missing: RUDAJIT_COMPILE=never"});
}

}  // namespace rudajit::test
