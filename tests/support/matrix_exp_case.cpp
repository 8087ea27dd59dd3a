#include "support/matrix_exp_case.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <utility>

#include "runtime/device/backend.hpp"
#include "support/devices.hpp"
#include "tools/support/host_values.hpp"

namespace rudajit::test {
namespace {

DType stored_type(DType dtype) {
  constexpr std::array parts{DType::float16, DType::float32, DType::float64};
  return is_complex(dtype) ? parts[static_cast<int>(dtype) - static_cast<int>(DType::complex32)] : dtype;
}

double roundoff(DType stored) { return std::array{0x1p-24, 0x1p-11, 0x1p-8, 0x1p-53}[static_cast<int>(stored)]; }

std::vector<std::byte> encode(const std::vector<double>& values, DType stored) {
  if (stored != DType::float64) return support::to_bytes(std::vector<float>(values.begin(), values.end()), stored);
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

std::vector<double> decode(const std::vector<std::byte>& bytes, DType stored) {
  if (stored != DType::float64) {
    const std::vector<float> floats = support::to_floats(bytes, stored);
    return {floats.begin(), floats.end()};
  }
  std::vector<double> values(bytes.size() / sizeof(double));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

/// Parts `first_part` on of the entries, on a device, among bytes that must stay as they are.
class PlacedPlane {
 public:
  PlacedPlane(Device device, DType dtype, int first_part, const Matrices& a, Arrangement how)
      : device_(device), stored_(stored_type(dtype)), first_part_(first_part), parts_(is_complex(dtype) ? 2 : 1) {
    const std::int64_t n = a.order;
    const std::array<std::array<std::int64_t, 3>, arrangements> all_strides{{{n * n, n, 1},
                                                                             {n * n, n, 1},
                                                                             {-n * n - 3, n, 1},
                                                                             {n * (n + 2), n + 1 + first_part, 1},
                                                                             {2 * n * n, 2, 2 * n}}};
    const auto strides = all_strides[static_cast<int>(how)];
    const std::int64_t size = size_of(dtype);
    const std::int64_t shift = how != Arrangement::shifted ? 0 : (device.backend().target().is_cuda() ? size : 1);
    const std::int64_t start = margin + shift + (strides[0] < 0 ? -strides[0] * (a.count() - 1) * size : 0);
    for (std::int64_t i = 0; i < std::ssize(a.entries) * parts_; ++i) {
      const std::int64_t entry = i / parts_;
      offsets_.push_back(start + i % parts_ * size_of(stored_) +
                         size * (entry / (n * n) * strides[0] + entry / n % n * strides[1] + entry % n * strides[2]));
    }
    image_.assign(std::ranges::max(offsets_) + size + margin, filler);
    memory_ = device.allocate(image_.size());
    view = {memory_.get() + start, dtype, std::array{a.count(), n, n}, strides};
    device_.upload(memory_.get(), image_);
  }

  void write(const Matrices& a) {
    std::vector<double> values;
    for (const Complex& entry : a.entries) {
      for (int p = 0; p < parts_; ++p) values.push_back(first_part_ + p == 0 ? entry.real() : entry.imag());
    }
    const std::vector<std::byte> bytes = encode(values, stored_);
    const int size = size_of(stored_);
    for (std::size_t i = 0; i < offsets_.size(); ++i) std::memcpy(&image_[offsets_[i]], &bytes[i * size], size);
    device_.upload(memory_.get(), image_);
  }

  void read(Matrices& into) {
    device_.download(image_, memory_.get());
    std::vector<std::byte> bytes;
    for (const std::int64_t offset : offsets_) {
      for (std::byte& byte : std::span(&image_[offset], size_of(stored_))) bytes.push_back(std::exchange(byte, filler));
    }
    CHECK(std::ranges::count(image_, filler) == std::ssize(image_));
    for (std::size_t i = 0; const double value : decode(bytes, stored_)) {
      Complex& entry = into.entries[i / parts_];
      first_part_ + i++ % parts_ == 0 ? entry.real(value) : entry.imag(value);
    }
  }

  TensorView view;

 private:
  static constexpr std::int64_t margin = 64;
  static constexpr std::byte filler{0xff};  // a NaN

  Device device_;
  DType stored_;
  int first_part_;
  int parts_;
  std::vector<std::int64_t> offsets_;
  std::vector<std::byte> image_;
  Buffer memory_;
};

std::vector<PlacedPlane> place(Device device, const ExpCall& call, const Matrices& a, Arrangement how) {
  std::vector<PlacedPlane> planes{{device, call.dtype, 0, a, how}};
  if (call.planar) planes.emplace_back(device, call.dtype, 1, a, how);
  return planes;
}

using Column = std::vector<std::complex<long double>>;

Column times(std::span<const Complex> matrix, const Column& column, long double factor) {
  Column product(column.size());
  const Complex* entry = matrix.data();
  for (auto& sum : product) {
    long double real = 0;
    long double imag = 0;
    for (const auto& value : column) {
      real += entry->real() * value.real() - entry->imag() * value.imag();
      imag += entry->real() * value.imag() + entry->imag() * value.real();
      ++entry;
    }
    sum = {real * factor, imag * factor};
  }
  return product;
}

long double length(const Column& column) {
  return std::accumulate(column.begin(), column.end(), 0.0L,
                         [](auto sum, auto value) { return sum + std::abs(value); });
}

Column exp_times(std::span<const Complex> a, double norm, Column column) {
  const int steps = static_cast<int>(norm / 4) + 1;
  for (int step = 0; step < steps; ++step) {
    Column term = column;
    for (int k = 1; length(term) > 1e-20L * length(column); ++k) {
      term = times(a, term, 1.0L / (k * steps));
      std::ranges::transform(column, term, column.begin(), std::plus());
    }
  }
  return column;
}

double one_norm(std::span<const Complex> matrix, int order) {
  std::vector<double> sums(order);
  for (std::size_t i = 0; i < matrix.size(); ++i) sums[i % order] += std::abs(matrix[i]);
  return std::ranges::max(sums);
}

/// Each of length 1: every column, or else the first, the last, and a blend of all.
std::vector<Column> probes(int order) {
  std::vector<Column> columns;
  for (int j = 0; j < order; j += order <= 8 ? 1 : order - 1) columns.emplace_back(order)[j] = 1;
  Column& blend = columns.emplace_back();
  for (int j = 0; j < order; ++j) blend.emplace_back(std::cos(j * j) / order);
  return columns;
}

}  // namespace

Matrices random_matrices(const ExpCall& call, int order, int count) {
  constexpr std::array radii{6.0, 0.02, 0.8, 1e-9, 2.0, 1e-4, 0.15, 1e-17};
  std::mt19937 random(order);
  std::normal_distribution<double> gaussian(0, 1 / std::sqrt(order));
  const bool complex = call.planar || is_complex(call.dtype);
  Matrices a{order, {}};
  for (std::int64_t i = 0; i < count * a.size(); ++i) {
    // Half precision would overflow.
    const double radius = radii[i / a.size() % radii.size()] / (size_of(stored_type(call.dtype)) == 2 ? 3 : 1);
    a.entries.push_back(radius * Complex{gaussian(random), complex ? gaussian(random) : 0});
  }
  return a;
}

Matrices run_matrix_exp(Device device, const ExpCall& call, const Matrices& a) {
  std::vector<PlacedPlane> in = place(device, call, a, call.in);
  for (PlacedPlane& plane : in) plane.write(a);
  std::vector<PlacedPlane> out = call.in_place ? in : place(device, call, a, call.out);
  if (call.planar) {
    matrix_exp(device, in[0].view, in[1].view, out[0].view, out[1].view, {.compute = call.compute});
  } else {
    matrix_exp(device, in[0].view, out[0].view, {.compute = call.compute});
  }
  Matrices result{a.order, std::vector<Complex>(a.entries.size())};
  for (PlacedPlane& plane : out) plane.read(result);
  return result;
}

void check_matrix_exp(Device device, const ExpCall& call, const Matrices& a) {
  INFO(device.name(), ": ", a.count(), " of order ", a.order, " in ", name_of(call.dtype), ", planar ", call.planar,
       ", arrangements ", static_cast<int>(call.in), " and ", static_cast<int>(call.out), ", in place ", call.in_place);
  const DType stored = stored_type(call.dtype);
  const double unit = roundoff(call.compute.value_or(stored == DType::float64 ? stored : DType::float32));
  Matrices rounded = a;
  auto* const parts = reinterpret_cast<double*>(rounded.entries.data());
  std::ranges::copy(decode(encode({parts, parts + 2 * a.entries.size()}, stored), stored), parts);
  Matrices result = run_matrix_exp(device, call, rounded);
  for (std::int64_t index = 0; index < a.count(); ++index) {
    const double norm = one_norm(rounded[index], a.order);
    const double bound = (32 * unit * std::max(1.0, norm) + roundoff(stored)) * one_norm(result[index], a.order);
    for (const Column& probe : probes(a.order)) {
      Column error = times(result[index], probe, 1);
      std::ranges::transform(error, exp_times(rounded[index], norm, probe), error.begin(), std::minus());
      if (!(length(error) <= bound) || !std::isfinite(bound)) {
        FAIL_CHECK("matrix ", index, " is off by ", static_cast<double>(length(error)), ", and the bound is ", bound);
        return;
      }
    }
  }
}

}  // namespace rudajit::test
