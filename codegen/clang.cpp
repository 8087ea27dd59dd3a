#include "codegen/clang.hpp"

#include <sstream>
#include <utility>

#include "codegen/clang/module.hpp"
#include "codegen/expression.hpp"
#include "codegen/shared_library.hpp"
#include "rudajit/error.hpp"

namespace rudajit {
namespace {

// These are the options of Clang's front end (clang -cc1), since the driver would look at the machine.
// Templates reinterpret memory freely, and nothing would run a global constructor.
constexpr std::string_view common_options =
    "-x c++ -std=c++20 -nostdsysteminc -nobuiltininc -fgnuc-version=4.2.1 -mrelocation-model pic -pic-level 2 "
    "-fno-rtti -fno-threadsafe-statics -relaxed-aliasing -ffp-contract=fast "
    "-Wall -Wextra -Wno-psabi -Werror=global-constructors -ferror-limit 8 ";

constexpr std::string_view host_options = "-O2 -vectorize-loops -vectorize-slp ";

// As on a GPU, a float saturates into an integer, and dividing by zero does not end the process. Nor does
// a thread's array that its stack of 256 KiB cannot hold.
constexpr std::string_view simulator_options =
    "-O1 -fno-unroll-loops -femulated-tls -debug-info-kind=line-tables-only -fno-strict-float-cast-overflow "
    "-fsanitize=integer-divide-by-zero -Wno-pass-failed -fwarn-stack-size=131072 -Werror=frame-larger-than ";

std::string level_options(CpuLevel level) {
  switch (level) {
    case CpuLevel::x86_64:
      return "-triple x86_64-unknown-linux-gnu -target-cpu x86-64 -tune-cpu generic";
    case CpuLevel::x86_64_v3:
      return "-triple x86_64-unknown-linux-gnu -target-cpu x86-64-v3 -tune-cpu generic";
    case CpuLevel::x86_64_v4:
      return "-triple x86_64-unknown-linux-gnu -target-cpu x86-64-v4 -tune-cpu generic -mprefer-vector-width=512 "
             "-target-feature +prfchw";
    case CpuLevel::x86_64_v4_vnni:
      return "-triple x86_64-unknown-linux-gnu -target-cpu x86-64-v4 -tune-cpu generic -mprefer-vector-width=512 "
             "-target-feature +avx512vnni -target-feature +avx512vbmi -target-feature +avx512vbmi2 "
             "-target-feature +gfni -target-feature +prfchw";
    case CpuLevel::x86_64_v4_bf16:
      return level_options(CpuLevel::x86_64_v4_vnni) + " -target-feature +avx512bf16";
    case CpuLevel::armv8_a:
      return "-triple aarch64-unknown-linux-gnu -target-feature +v8a -target-feature +neon";
    case CpuLevel::armv8_2_a:
      return "-triple aarch64-unknown-linux-gnu -target-feature +v8.2a -target-feature +neon "
             "-target-feature +dotprod -target-feature +fullfp16";
  }
  throw ArgumentError("target: unknown CPU level");
}

bool has_users_code(const Variant& variant) {
  for (std::size_t i = 0; const Parameter& parameter : variant.kernel->parameters) {
    if (parameter.expression_of(variant.values[i++]) >= 0) return true;
  }
  return variant.kernel->user != nullptr;
}

class Clang final : public Compiler {
 public:
  [[nodiscard]] std::string version() const override {
    return library_.function<decltype(rudajit_clang_version)>("rudajit_clang_version")();
  }
  [[nodiscard]] std::string path() const override { return library_.path(); }

  [[nodiscard]] Compiled compile(const Variant& variant, const Source& source, Output output) const override {
    ClangJob job{.options = clang_options(variant.target),
                 .source = &source,
                 .assembly = output == Output::text,
                 .check_accesses = variant.target.simulated,
                 .guard_divisions = has_users_code(variant)};
    library_.function<decltype(rudajit_clang_compile)>("rudajit_clang_compile")(job);
    if (!job.succeeded) throw_compile_error(variant, job.log);
    return {.code = std::move(job.code), .compiler = version(), .warnings = std::move(job.log)};
  }

 private:
  SharedLibrary library_ = SharedLibrary::own_module("librudajit-clang.so");
};

}  // namespace

std::vector<std::string> clang_options(const Target& target) {
  std::stringstream words;
  words << common_options << (target.simulated ? simulator_options : host_options) << level_options(target.cpu);
  std::vector<std::string> options;
  for (std::string word; words >> word;) options.push_back(word);
  return options;
}

const Compiler& open_clang() {
  try {
    static const Clang& clang = *new Clang;
    return clang;
  } catch (const Error& error) {
    throw Error(std::string("cannot open the host compiler: ") + error.what());
  }
}

}  // namespace rudajit
