#include "codegen/compiler.hpp"

#include <dlfcn.h>
#include <doctest/doctest.h>
#include <elf.h>

#include <cstring>

#include "codegen/disassemble.hpp"
#include "codegen/ptxas_log.hpp"
#include "rudajit/error.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/system.hpp"

namespace rudajit::test {
namespace {

Compiled compile(const Variant& variant, Output output = Output::binary) {
  return compiler_for(variant.target).compile(variant, generate_source(variant), output);
}

int machine_of(const std::string& object) {
  Elf64_Ehdr header{};
  std::memcpy(&header, object.data(), std::min(sizeof header, object.size()));
  return object.starts_with(ELFMAG) ? header.e_machine : EM_NONE;
}

/// The statements start on line 3 of test.hpp.
Variant variant_that_runs(const std::string& statements, const char* target_name) {
  const Target target = Target::named(target_name);
  const std::string head = "struct Test { struct Arguments { float* p; int n; };\n";
  const std::string text =
      head +
      (target.is_cuda()
           ? "static constexpr int threads = 32, blocks_per_sm = 1; static void run(const Arguments& a) {\n"
           : "static void run(const Arguments& a, long long, void*) {\n") +
      statements + "\n}};";
  return {target.is_cuda() ? cuda_kernel(text) : host_kernel(text), target, {}};
}

void check_diagnostics(const char* target) {
  const Variant broken = variant_that_runs("a.p[0] = 1;\na.p[1] = undeclared;", target);
  CHECK_THROWS_AS(compile(broken), CompileError);
  const std::string error = error_of([&] { compile(broken); });
  CHECK((error == Holds{"test.hpp:4:"} || error == Holds{"test.hpp(4)"}));
  CHECK(error == Holds{broken.describe()});

  CHECK(compile(variant_that_runs("int idle; a.p[0] = 1;", target)).warnings == Holds{"idle"});
  CHECK(error_of([&] { compile(variant_that_runs("#include <stddef.h>\n#include <vector>", target)); }) ==
        Holds{"cannot compile"});
}

}  // namespace

TEST_CASE("NVRTC makes cubins for a named target") {
  for (const std::string name : {"sm_75", "sm_80", "sm_90", "sm_90a", "sm_120"}) {
    CAPTURE(name);
    const Variant variant = ramp_variant(Target::named(name), 77);
    const Compiled cubin = compile(variant);
    CHECK(machine_of(cubin.code) == EM_CUDA);
    CHECK(cubin.warnings == "");
    CHECK(cubin.registers > 0);
    CHECK(cubin.spill_bytes == 0);
    CHECK(compile(variant, Output::text).code == Holds{".target " + name + "\n"});
  }
}

TEST_CASE("an array in local memory counts as a spill") {
  const Variant variant = variant_that_runs(
      "float v[100]; for (int i = 0; i < 100; ++i) v[i] = a.p[i]; v[a.n] = 0; a.p[0] = v[threadIdx.x];", "sm_90");
  CHECK(compile(variant).spill_bytes >= 400);
}

TEST_CASE("the assembler's numbered remarks are warnings") {
  Compiled compiled;
  read_ptxas_log(
      "ptxas info    : 0 bytes gmem\nptxas info    : (C7510) Potential Performance Loss\n"
      "ptxas         .     24 bytes stack frame, 20 bytes spill stores, 20 bytes spill loads\n"
      "ptxas info    : Used 168 registers, used 1 barriers",
      compiled);
  CHECK(compiled.warnings == "ptxas info    : (C7510) Potential Performance Loss\n");
  CHECK(compiled.registers == 168);
  CHECK(compiled.spill_bytes == 24);
}

TEST_CASE("NVRTC's errors name file, line and variant") { check_diagnostics("sm_90"); }

TEST_CASE("a bad RUDAJIT_NVRTC is named") {
  const ScopedVariable missing("RUDAJIT_NVRTC", "/nowhere/libnvrtc.so");
  CHECK(error_of([] { compiler_for({.sm = 90}); }) == Holds{"RUDAJIT_NVRTC: /nowhere/libnvrtc.so"});
}

TEST_CASE("a cubin disassembles") {
  const std::string cubin = compile(ramp_variant({.sm = 90}, 1)).code;
  std::string text;
  if (error_of([&] { text = disassemble_cubin(cubin); }) == Holds{"cannot run nvdisasm"}) {
    report_skipped("there is no nvdisasm");
    return;
  }
  CHECK(text == Holds{"STG"});
}

TEST_SUITE("host compiler") {
  TEST_CASE("Clang makes objects for every CPU level") {
    for (const std::string name :
         {"x86-64", "x86-64-v3", "x86-64-v4", "x86-64-v4-vnni", "x86-64-v4-bf16", "armv8-a", "armv8.2-a"}) {
      CAPTURE(name);
      const Compiled object = compile(ramp_variant(Target::named(name), 77));
      CHECK(machine_of(object.code) == (name.starts_with("arm") ? EM_AARCH64 : EM_X86_64));
      CHECK(object.warnings == "");
    }
  }

  TEST_CASE("each level uses its own vectors, and none wider") {
    const auto assembly = [](const char* target) {
      const std::string loop = "float* p = a.p; for (int i = 0, n = a.n; i < n; ++i) p[i] = p[i] * p[i] + 3;";
      return compile(variant_that_runs(loop, target), Output::text).code;
    };
    CHECK(assembly("x86-64-v4") == Holds{"zmm"});
    CHECK(assembly("x86-64-v3") == Holds{"vfmadd"});
    CHECK(assembly("x86-64-v3") != Holds{"zmm"});
    CHECK(assembly("x86-64") != Holds{"ymm"});
    CHECK(assembly("armv8.2-a") == Holds{"fmla"});
  }

  TEST_CASE("Clang's errors name file, line and variant") { check_diagnostics("native"); }

  TEST_CASE("an error in LLVM's back end does not end the process") {
    CHECK_THROWS_AS(compile(variant_that_runs("asm volatile(\"no_such_instruction\");", "native")), CompileError);
    // In a child, since the compile's memory is abandoned and LeakSanitizer would say so.
    CHECK(Child([] {
            const Variant fatal = variant_that_runs("#pragma clang __debug llvm_fatal_error", "native");
            return error_of([&] { compile(fatal); }) == Holds{"fatal error in LLVM"} &&
                   machine_of(compile(ramp_variant(Target::named("x86-64"), 1)).code) == EM_X86_64;
          }).succeeds());
  }

  TEST_CASE("the host compiler and another LLVM both work in one process") {
    CHECK(Child([] {
            void* other = dlopen("libLLVM-22.so", RTLD_NOW | RTLD_GLOBAL);
            if (other == nullptr) return false;
            const auto context_works = [&] {
              return reinterpret_cast<void* (*)()>(dlsym(other, "LLVMContextCreate"))() != nullptr;
            };
            const FreshCache cache;
            return context_works() && ramp_is_right(Device::open("cpu"), 201) && context_works();
          }).succeeds());
    for (const std::string name : {"librudajit-clang.so", "librudajit-linker.so"}) {
      void* module = dlopen((build_folder() + "/lib/" + name).c_str(), RTLD_NOW);
      REQUIRE(module != nullptr);
      CHECK(dlsym(module, "LLVMInstallFatalErrorHandler") == nullptr);
      CHECK(dlsym(module, "_ZN4llvm4errsEv") == nullptr);
    }
  }
}

}  // namespace rudajit::test
