#include "runtime/linker/link.hpp"

#include <sched.h>

#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "codegen/shared_library.hpp"
#include "rudajit/error.hpp"

// A function of libm, for float and for double.
#define RUDAJIT_MATH(name, ...) \
  {#name "f", ::name##f}, { #name, static_cast<double (*)(__VA_ARGS__)>(::name) }

namespace rudajit {

std::span<const Import> host_imports() {
  static const auto& imports = *new std::vector<Import>{
      {"memcpy", std::memcpy},
      {"memmove", std::memmove},
      {"memset", std::memset},
      {"memcmp", std::memcmp},
      {"bcmp", std::memcmp},
      {"sched_yield", ::sched_yield},
      RUDAJIT_MATH(ceil, double),
      RUDAJIT_MATH(floor, double),
      RUDAJIT_MATH(nearbyint, double),
      RUDAJIT_MATH(rint, double),
      RUDAJIT_MATH(round, double),
      RUDAJIT_MATH(roundeven, double),
      RUDAJIT_MATH(trunc, double),
      RUDAJIT_MATH(sqrt, double),
      RUDAJIT_MATH(exp, double),
      RUDAJIT_MATH(exp2, double),
      RUDAJIT_MATH(log, double),
      RUDAJIT_MATH(log2, double),
      RUDAJIT_MATH(tanh, double),
      RUDAJIT_MATH(cos, double),
      RUDAJIT_MATH(erf, double),
      RUDAJIT_MATH(exp10, double),
      RUDAJIT_MATH(expm1, double),
      RUDAJIT_MATH(log1p, double),
      RUDAJIT_MATH(sin, double),
      RUDAJIT_MATH(acos, double),
      RUDAJIT_MATH(acosh, double),
      RUDAJIT_MATH(asin, double),
      RUDAJIT_MATH(asinh, double),
      RUDAJIT_MATH(atan, double),
      RUDAJIT_MATH(atanh, double),
      RUDAJIT_MATH(cbrt, double),
      RUDAJIT_MATH(cosh, double),
      RUDAJIT_MATH(erfc, double),
      RUDAJIT_MATH(lgamma, double),
      RUDAJIT_MATH(log10, double),
      RUDAJIT_MATH(sinh, double),
      RUDAJIT_MATH(tan, double),
      RUDAJIT_MATH(tgamma, double),
      {"sincosf", ::sincosf},
      {"sincos", ::sincos},
      RUDAJIT_MATH(atan2, double, double),
      RUDAJIT_MATH(remainder, double, double),
      RUDAJIT_MATH(fmod, double, double),
      RUDAJIT_MATH(hypot, double, double),
      RUDAJIT_MATH(pow, double, double),
      RUDAJIT_MATH(fmax, double, double),
      RUDAJIT_MATH(fmin, double, double),
      RUDAJIT_MATH(ldexp, double, int),
      RUDAJIT_MATH(fma, double, double, double),
#ifdef __x86_64__
      {"__extendhfsf2", +[](_Float16 value) { return static_cast<float>(value); }},
      {"__truncsfhf2", +[](float value) { return static_cast<_Float16>(value); }},
      {"__truncdfhf2", +[](double value) { return static_cast<_Float16>(value); }},
#endif
  };
  return imports;
}

LinkedObject link_object(const Variant& variant, std::string_view object, std::span<const Import> imports) {
  if (!cpu_runs(variant.target.cpu)) {
    throw Error("cannot load " + variant.describe() + ": this CPU runs " + Target::native_cpu().name() + " at best");
  }
  static auto* const link =
      SharedLibrary::own_module("librudajit-linker.so").function<decltype(rudajit_link)>("rudajit_link");
  LinkJob job{.object = object, .imports = imports};
  link(job);
  if (!job.error.empty()) throw Error("cannot load " + variant.describe() + ": " + job.error);
  return std::move(job.linked);
}

}  // namespace rudajit
