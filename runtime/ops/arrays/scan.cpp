// Checks a scan, and settles its operator and its first value.
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstring>
#include <limits>

#include "rudajit/arrays.hpp"
#include "rudajit/error.hpp"
#include "runtime/ops/arrays/scan_plans.hpp"
#include "runtime/ops/catalog.hpp"
#include "runtime/ops/tensor_checks.hpp"

namespace rudajit {
namespace arrays {
namespace {

constexpr std::array<std::string_view, built_in_ops> op_names{"sum", "product", "min", "max"};

bool is_in_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

int op_of(std::string_view text, DType dtype) {
  const int op = static_cast<int>(std::ranges::find(op_names, text) - op_names.begin());
  if (op == built_in_ops) {
    if (text != "a" && text != "b" && std::ranges::all_of(text, is_in_word)) {
      throw ArgumentError(fmt::format("op: got {:?}, but it takes {}, or a C++ expression in a and b", text,
                                      fmt::join(op_names, ", ")));
    }
    return scan_op_parameter.parse(text);
  }
  if (is_complex(dtype) && op >= min_op) {
    throw TypeError(fmt::format("op is {}, but x is {}, which has no order", text, name_of(dtype)));
  }
  // A truth that is summed stays a truth.
  if (dtype == DType::boolean && op < min_op) return op == sum_op ? max_op : min_op;
  return op;
}

/// Whether an expression divides, loops, or calls anything that is more than an instruction.
bool is_costly(std::string_view text) {
  static constexpr std::array<std::string_view, 13> cheap{"a",     "b",   "min", "max",      "abs",   "fabs",  "clamp",
                                                          "isnan", "fma", "int", "unsigned", "float", "double"};
  while (!text.empty()) {
    std::size_t length = std::ranges::find_if_not(text, is_in_word) - text.begin();
    if (text.starts_with("//")) {
      length = text.find('\n');
    } else if (text.starts_with("/*")) {
      length = text.find("*/", 2) + 2;
    } else if (length == 0 ? text[0] == '/' || text[0] == '%'
                           : text[0] > '9' && std::ranges::find(cheap, text.substr(0, length)) == cheap.end()) {
      return true;
    }
    text.remove_prefix(std::clamp<std::size_t>(length, 1, text.size()));
  }
  return false;
}

/// Holds every Scalar exactly.
using Number = std::complex<long double>;
static_assert(std::numeric_limits<long double>::digits >= 64);

bool is_whole(DType type) { return type >= DType::boolean && type <= DType::uint64; }

std::pair<long double, long double> range_of_values(DType type) {
  if (type == DType::boolean) return {0, 1};
  if (type == DType::float8_e4m3fn) return {-448, 448};  // it has no infinity
  if (!is_whole(type)) return {-HUGE_VALL, HUGE_VALL};
  const long double count = std::ldexp(1.0L, 8 * size_of(type));
  return without_sign(type) == type ? std::pair(0.0L, count - 1) : std::pair(-count / 2, count / 2 - 1);
}

Number identity_of(int op, DType type) {
  if (op < min_op) return op == sum_op ? 0 : 1;
  return op == min_op ? range_of_values(type).second : range_of_values(type).first;
}

Number checked_initial(const Scalar& initial, DType type) {
  const Number number = std::visit(
      []<class T>(const T& value) {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return Number();
        } else {
          return Number(value);
        }
      },
      initial);
  const long double real = number.real();
  if (number.imag() != 0 && !is_complex(type)) {
    throw TypeError(fmt::format("initial is complex, but x is {}", name_of(type)));
  }
  if (const auto [least, most] = range_of_values(type);
      is_whole(type) && (real < least || real > most || real != std::floor(real))) {
    throw ArgumentError(fmt::format("initial is {:.20g}; {} holds the whole numbers from {:.0f} to {:.0f}", real,
                                    name_of(type), least, most));
  }
  return std::isnan(real) ? Number(NAN, number.imag()) : number;  // with no payload
}

void set_initial(ScanStart& start, Number number, DType type) {
  const auto put = [&](auto value) { std::memcpy(start.initial, &value, sizeof value); };
  const DType computed = computed_as(type);
  if (is_whole(type)) {
    put(number.real() < 0 ? static_cast<u64>(static_cast<i64>(number.real())) : static_cast<u64>(number.real()));
  } else if (computed == DType::float32 || computed == DType::complex64) {
    put(std::array{static_cast<float>(number.real()), static_cast<float>(number.imag())});
  } else {
    put(std::array{static_cast<double>(number.real()), static_cast<double>(number.imag())});
  }
  start.has_initial = true;
}

ScanStart start_of(const ScanOptions& options, int op, DType type) {
  ScanStart start{.initial = {}, .has_initial = false, .exclusive = options.exclusive};
  if (!std::holds_alternative<std::monostate>(options.initial)) {
    set_initial(start, checked_initial(options.initial, type), type);
  } else if (options.exclusive && op >= built_in_ops) {
    throw ArgumentError("initial: an exclusive scan with an expression needs one, as its first result");
  } else if (options.exclusive) {
    set_initial(start, identity_of(op, type), type);
  }
  return start;
}

void run_scan(Launcher& launcher, const TensorView& x, const TensorView& out, const ScanOptions& options) {
  const int axis = axis_number("axis", options.axis, x.rank);
  const int op = op_of(options.op, x.dtype);
  const i64 bytes = size_of(x.dtype);
  const auto extent_of = [&](int i) { return Extent{x.shape[i], x.strides[i] * bytes, out.strides[i] * bytes}; };
  // Sums and products wrap, and have the same bits with a sign as without.
  ScanProblem problem{.dtype = op < min_op ? without_sign(x.dtype) : x.dtype,
                      .op = op,
                      .costly = op >= built_in_ops && is_costly(options.op),
                      .start = start_of(options, op, x.dtype),
                      .along = extent_of(axis),
                      .lines = {x.data, out.data}};
  if (is_empty(x)) return;
  if (!is_same_view(x, out)) check_apart("x", x, out);
  for (int i = x.rank - 1; i >= 0; --i) {
    if (i != axis) problem.lines.add(extent_of(i));
  }
  problem.lines.merge();
  if (problem.along.size == 1) {
    // Any stride is as good as another, and these make rows of one element dense.
    problem.along = {1, bytes, bytes};
  }
  (launcher.target.is_cuda() ? scan_on_gpu : scan_on_host)(launcher, problem);
}

void add_scan_variants(ManifestEntry& entry, const Target& target, std::vector<Variant>& variants) {
  const std::vector<std::int64_t> shape = entry.shape();
  const std::string op = entry.text("op", {"sum"});
  const DType dtype = entry.dtype(all_dtypes());
  if (!entry.has("dtype") && is_complex(dtype) && (op == "min" || op == "max")) return;
  const int axis = static_cast<int>(entry.integer("axis", -TensorView::max_rank, TensorView::max_rank - 1, {-1}));
  const TensorView x = imagined(entry, shape, dtype, 0);
  Launcher launcher(target, variants);
  run_scan(launcher, x, x, {.op = op, .axis = axis, .exclusive = entry.boolean("exclusive"), .initial = 0.0});
}

std::vector<const KernelTemplate*> scan_templates() {
  std::vector<const KernelTemplate*> all = cuda_scan_templates();
  all.push_back(&host_scan_template());
  return all;
}

const RegisteredOperation registered({.name = "scan",
                                      .templates = scan_templates,
                                      .keys = {"shape", "dtype", "op", "axis", "exclusive"},
                                      .add_entry_variants = add_scan_variants});

}  // namespace

DType computed_as(DType type) {
  if (type == DType::complex32) return DType::complex64;
  return is_activation(type) || type >= DType::float8_e4m3fn ? DType::float32 : type;
}

}  // namespace arrays

void scan(Device device, const TensorView& x, const TensorView& out, const ScanOptions& options) {
  arrays::check_alike(x, "out", out, device, 1);
  arrays::Launcher::run(device, options.stream,
                        [&](arrays::Launcher& launcher) { arrays::run_scan(launcher, x, out, options); });
}

}  // namespace rudajit
