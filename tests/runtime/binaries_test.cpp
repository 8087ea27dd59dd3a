// The disk cache as the runtime uses it.
#include "runtime/binaries.hpp"

#include <doctest/doctest.h>

#include <filesystem>

#include "rudajit/kernels.hpp"
#include "runtime/cache_settings.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/programs.hpp"
#include "support/system.hpp"

namespace rudajit::test {
namespace {

namespace fs = std::filesystem;
using Origin = cache::DiskCache::Origin;

constexpr Target sm_90{.sm = 90};

/// Puts an entry in the cache as another machine might have.
void plant(const Variant& variant, int cuda_major, const std::string& compiler) {
  current_disk_cache()->find_or_build(cache_key(variant, generate_source(variant), cuda_major), [&] {
    return cache::Entry{{"object", "planted"}, {"compiler", compiler}, {"cuda_major", std::to_string(cuda_major)}};
  });
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool sanitized = true;
#else
constexpr bool sanitized = false;
#endif

}  // namespace

TEST_CASE("a disk hit gives all that the compile gave, and needs no compiler") {
  const FreshCache cache;
  const Variant variant = ramp_variant(sm_90, 1);
  const Stats before = stats();
  const Binary built = obtain_binary(variant);
  const ScopedVariable no_compiler("RUDAJIT_NVRTC", "/nowhere");
  const Binary found = obtain_binary(variant);
  CHECK(built.origin == Origin::stored);
  CHECK(found.origin == Origin::found);
  CHECK(found.code == built.code);
  CHECK(found.registers == built.registers);
  CHECK(found.compiler == Holds{"NVRTC 1"});
  CHECK(stats().compiled == before.compiled + 1);
  CHECK(stats().disk_hits == before.disk_hits + 1);
  CHECK(read_text(cache.folder.files().at(0)) == Holds{"ramp slope=1 --target sm_90"});
}

TEST_CASE("a cubin of an older CUDA is a hit, and one of a newer CUDA than the driver's is not") {
  const FreshCache cache;
  plant(ramp_variant(sm_90, 12), 12, "NVRTC 12.4");
  plant(ramp_variant(sm_90, 13), 13, "NVRTC 13.9");
  CHECK(obtain_binary(ramp_variant(sm_90, 12), 13).code == "planted");
  CHECK(obtain_binary(ramp_variant(sm_90, 13), 13).code == "planted");
  CHECK_FALSE(find_binary(ramp_variant(sm_90, 13), 12));
}

TEST_CASE("a GPU takes its own cubin, or else that of its older kin, and no other") {
  const FreshCache cache;
  const ScopedVariable never("RUDAJIT_COMPILE", "never");
  const auto served = [](const char* target) {
    std::string compiler = "none";
    error_of([&] { compiler = obtain_binary(ramp_variant(Target::named(target), 1)).compiler; });
    return compiler;
  };
  for (const char* target : {"sm_80", "sm_86", "sm_100a", "sm_121"}) {
    plant(ramp_variant(Target::named(target), 1), newest_cuda, target);
  }
  CHECK(served("sm_89") == "sm_86");
  for (const char* target : {"sm_75", "sm_87", "sm_90", "sm_103", "sm_103a", "sm_120"}) CHECK(served(target) == "none");
  plant(ramp_variant(Target::named("sm_89"), 1), newest_cuda, "sm_89");
  CHECK(served("sm_89") == "sm_89");
}

TEST_CASE("a rebuild replaces what another compiler version built, and only that") {
  const FreshCache cache;
  const Variant variant = ramp_variant(sm_90, 1);
  plant(variant, compiler_for(sm_90).cuda_major(), "NVRTC of another version");
  CHECK(build_binary(variant, newest_cuda, true).code == "planted");
  CHECK(build_binary(variant, newest_cuda, false).origin == Origin::stored);
  CHECK(build_binary(variant, newest_cuda, false).origin == Origin::found);
}

TEST_CASE("RUDAJIT_COMPILE=never makes a miss an error that names the variant and the command") {
  const FreshCache cache;
  obtain_binary(ramp_variant(sm_90, 1));
  const ScopedVariable never("RUDAJIT_COMPILE", "never");
  CHECK(obtain_binary(ramp_variant(sm_90, 1)).origin == Origin::found);
  const std::string error = error_of([] { obtain_binary(ramp_variant(sm_90, 2)); });
  CHECK(error == Holds{"ramp slope=2"});
  CHECK(error == Holds{"rudajit warm --kernel ramp --set slope=2 --target sm_90\n"});
  CHECK(error == Holds{"rudajit warm MODEL.gguf --target sm_90"});
  const ScopedVariable misspelt("RUDAJIT_COMPILE", "no");
  CHECK(error_of([] { obtain_binary(ramp_variant(sm_90, 2)); }) == Holds{"RUDAJIT_COMPILE is \"no\""});
}

TEST_CASE("the cache's folders follow the environment") {
  const ScopedVariable path("RUDAJIT_CACHE_PATH", "/a::/b");
  const ScopedVariable no_folder("RUDAJIT_CACHE_DIR", std::nullopt);
  const ScopedVariable no_base("XDG_CACHE_HOME", std::nullopt);
  const ScopedVariable no_home("HOME", std::nullopt);
  CHECK(current_disk_cache()->folders() == cache::Folders{.writable = "", .read_only = {"/a", "/b"}});
  const ScopedVariable home("HOME", "/home/ada");
  CHECK(current_disk_cache()->folders().writable == "/home/ada/.cache/rudajit");
  const ScopedVariable base("XDG_CACHE_HOME", "/base");
  CHECK(current_disk_cache()->folders().writable == "/base/rudajit");
  const ScopedVariable folder("RUDAJIT_CACHE_DIR", "/folder");
  CHECK(current_disk_cache()->folders().writable == "/folder");
  set_cache_dir("/chosen");
  CHECK(current_disk_cache()->folders().writable == "/chosen");
  set_cache_dir("");
}

TEST_SUITE("host compiler") {
  TEST_CASE("alone: run a kernel" * doctest::skip()) { CHECK(ramp_is_right(Device::open("cpu"), 1)); }

  TEST_CASE("a moved program runs from a moved cache with no compiler") {
    const FreshCache cache;
    const MovedProgram moved;
    const std::string program = moved.program();
    obtain_binary(ramp_variant(Target::native_cpu(), 1));
    fs::rename(cache.folder.path(), moved.path() + "/cache");
    CHECK(passes_alone(program, "alone: run a kernel", "RUDAJIT_CACHE_PATH=" + moved.path() + "/cache"));
    CHECK_FALSE(passes_alone(program, "alone: run a kernel", ">/dev/null"));
  }

  TEST_CASE("the host compiler works where another LLVM was loaded first") {
    const FreshCache cache;
    CHECK(passes_alone(fs::canonical("/proc/self/exe"), "alone: run a kernel",
                       "ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD=libLLVM-22.so"));
    CHECK(cache.folder.files().size() == 1);
  }

  TEST_CASE("a cache filled for AVX-512 gives an AVX2 machine a miss, not an illegal instruction") {
    const FreshCache cache;
    obtain_binary(ramp_variant(Target::named("x86-64-v4"), 1));
    CHECK_FALSE(find_binary(ramp_variant(Target::named("x86-64-v3"), 1)));

    if (sanitized || !cpu_runs(CpuLevel::x86_64) || !succeeds("command -v qemu-x86_64 >/dev/null")) {
      report_skipped("emulating an AVX2 machine needs qemu-x86_64, and a build with no sanitizer");
      return;
    }
    const std::string program = fs::canonical("/proc/self/exe");
    const std::string on_avx2 = "qemu-x86_64 -cpu Haswell >/dev/null 2>&1";
    CHECK_FALSE(passes_alone(program, "alone: run a kernel", "RUDAJIT_COMPILE=never " + on_avx2));
    obtain_binary(ramp_variant(Target::named("x86-64-v3"), 1));
    CHECK(passes_alone(program, "alone: run a kernel", "RUDAJIT_COMPILE=never " + on_avx2));
  }
}

}  // namespace rudajit::test
