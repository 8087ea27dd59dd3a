// Each operation through C++ and through C, for tools/bench/python/survey_bench.py to time on its own arrays.
#include <map>
#include <memory>
#include <string>

#include "rudajit/rudajit.h"
#include "rudajit/rudajit.hpp"
#include "tools/bench/limits.hpp"
#include "tools/support/random_data.hpp"

namespace rudajit::bench {
namespace {

/// The arrays are the operation's inputs and then its outputs, in the order of its arguments.
struct Arguments {
  std::vector<const rudajit_tensor*> tensors;
  std::vector<TensorView> views;
  int option = 0;  ///< the precision, or the axis
  Device cpu = Device::open("cpu");
  std::optional<Weight> weight;
  std::shared_ptr<rudajit_weight> c_weight;
};

struct Calls {
  void (*cpp)(const Arguments& a, const TensorView* v);
  rudajit_status (*c)(const Arguments& a, const rudajit_tensor* const* t);
};

// NOLINTBEGIN(bugprone-unchecked-optional-access)
const std::map<std::string, Calls>& operations() {
  static const std::map<std::string, Calls> all{
      {"matmul",
       {[](auto& a, auto* v) { matmul(v[0], *a.weight, v[1], {.precision = static_cast<Precision>(a.option)}); },
        [](auto& a, auto* t) {
          rudajit_matmul_options options{};
          options.precision = a.option;
          return rudajit_matmul(t[0], a.c_weight.get(), t[1], &options);
        }}},
      {"matmul_selected",
       {[](auto& a, auto* v) { matmul_selected(v[0], *a.weight, v[1], v[2], {static_cast<Precision>(a.option)}); },
        [](auto& a, auto* t) {
          rudajit_selected_options options{};
          options.precision = a.option;
          return rudajit_matmul_selected(t[0], a.c_weight.get(), t[1], t[2], &options);
        }}},
      {"gather",
       {[](auto& a, auto* v) { gather(*a.weight, v[0], v[1]); },
        [](auto& a, auto* t) { return rudajit_gather(a.c_weight.get(), t[0], t[1], nullptr); }}},
      {"dequantize",
       {[](auto& a, auto* v) { dequantize(*a.weight, v[0]); },
        [](auto& a, auto* t) { return rudajit_dequantize(a.c_weight.get(), t[0], nullptr); }}},
      {"add",
       {[](auto& a, auto* v) { add(v[0], *a.weight, v[1]); },
        [](auto& a, auto* t) { return rudajit_add(t[0], a.c_weight.get(), t[1], nullptr); }}},
      {"multiply",
       {[](auto& a, auto* v) { multiply(v[0], *a.weight, v[1]); },
        [](auto& a, auto* t) { return rudajit_multiply(t[0], a.c_weight.get(), t[1], nullptr); }}},
      {"gated_delta_rule",
       {[](auto& a, auto* v) {
          gated_delta_rule(a.cpu, v[0], v[1], v[2], v[3], v[4], v[6], &v[7],
                           {.initial_state = &v[5], .normalize_qk = true});
        },
        [](auto& /*a*/, auto* t) {
          rudajit_delta_rule_options options{};
          options.initial_state = t[5];
          options.normalize_qk = 1;
          return rudajit_gated_delta_rule(nullptr, t[0], t[1], t[2], t[3], t[4], t[6], t[7], &options);
        }}},
      {"matrix_exp",
       {[](auto& a, auto* v) { matrix_exp(a.cpu, v[0], v[1]); },
        [](auto& /*a*/, auto* t) { return rudajit_matrix_exp(nullptr, t[0], t[1], nullptr); }}},
      {"flip",
       {[](auto& a, auto* v) { flip(a.cpu, v[0], {&a.option, 1}, v[1]); },
        [](auto& a, auto* t) { return rudajit_flip(nullptr, t[0], &a.option, 1, t[1], nullptr); }}},
      {"scan",
       {[](auto& a, auto* v) { scan(a.cpu, v[0], v[1], {.axis = a.option}); },
        [](auto& a, auto* t) { return rudajit_scan(nullptr, t[0], a.option, t[1], nullptr); }}},
      {"run_length_encode",
       {[](auto& a, auto* v) { run_length_encode(a.cpu, v[0], {v[1], v[2], v[3], v[4]}); },
        [](auto& /*a*/, auto* t) {
          const rudajit_runs runs{t[1], t[2], t[3], t[4]};
          return rudajit_run_length_encode(nullptr, t[0], &runs, nullptr);
        }}},
  };
  return all;
}
// NOLINTEND(bugprone-unchecked-optional-access)

void check(rudajit_status status) {
  if (status != RUDAJIT_OK) throw Error(rudajit_last_error());
}

Arguments current;
Calls calls;

}  // namespace

// An exception ends the process with its message, which is all that a benchmark needs.
extern "C" {

void survey_fill_blocks(std::byte* blocks, const char* format, std::int64_t values) {
  const Format named = Format::named(format);
  std::ranges::copy(support::draw_blocks(support::random_blocks(named, 1 << 18, 1), named, values, 1), blocks);
}

void survey_set_weight(const rudajit_tensor* blocks, const char* format, const std::int64_t* shape, int rank) {
  const std::span bytes(static_cast<const std::byte*>(view_of(*blocks).data), blocks->shape[0]);
  current.weight.emplace(bytes, Format::named(format), std::span(shape, rank), false, current.cpu);
  rudajit_weight* packed = nullptr;
  check(rudajit_weight_create(bytes.data(), bytes.size(), format, shape, rank, 0, nullptr, &packed));
  current.c_weight = {packed, rudajit_weight_free};
}

void survey_set_call(const char* operation, const rudajit_tensor* const* tensors, int count, int option) {
  calls = operations().at(operation);
  current.tensors.assign(tensors, tensors + count);
  current.views.clear();
  for (const rudajit_tensor* tensor : current.tensors) current.views.push_back(view_of(*tensor));
  current.option = option;
}

void survey_call_cpp(int times) {
  for (int time = 0; time < times; ++time) calls.cpp(current, current.views.data());
}

void survey_call_c(int times) {
  for (int time = 0; time < times; ++time) check(calls.c(current, current.tensors.data()));
}

/// Operations a second, in f32 or in int8.
double survey_peak(int threads, int precision) {
  Options options;
  options.threads = threads;
  return 1 / peak_runner(options, static_cast<Precision>(precision)).seconds_per_call();
}
}

}  // namespace rudajit::bench
