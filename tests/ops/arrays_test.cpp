// Flip, scan and run-length encoding against plain loops. tests/python holds them to NumPy and PyTorch.
#include "rudajit/arrays.hpp"

#include <doctest/doctest.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <random>

#include "codegen/environment.hpp"
#include "codegen/target.hpp"
#include "rudajit/c/arrays.h"
#include "rudajit/error.hpp"
#include "support/devices.hpp"
#include "support/system.hpp"

namespace rudajit::test {
namespace {

using Bytes = std::vector<std::uint8_t>;
using std::int64_t;

bool is_full() { return !environment("RUDAJIT_TEST_FULL").empty(); }

/// Values that start `lead` bytes into a buffer, and end with it.
template <class T>
class Placed {
 public:
  Placed(const Device& device, const std::vector<T>& values, int lead)
      : device_(device), size_(values.size()), memory_(device.allocate(lead + size_ * sizeof(T))), lead_(lead) {
    device.upload(data(), std::as_bytes(std::span(values)));
  }

  [[nodiscard]] void* data() const { return memory_.get() + lead_; }

  [[nodiscard]] std::vector<T> front(std::size_t count) const {
    std::vector<T> values(std::min(count, size_));
    device_.download(std::as_writable_bytes(std::span(values)), data());
    return values;
  }

  [[nodiscard]] std::vector<T> read() const { return front(size_); }

 private:
  Device device_;
  std::size_t size_;
  Buffer memory_;
  int lead_;
};

template <class T>
std::vector<T> seeded(int64_t count, int most) {
  std::minstd_rand random(count);
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(random() % (most + 1));
  return values;
}

/// Of bytes in the shape [a, b, c], along the axes whose bits are set.
void check_flip(const Device& device, std::array<int64_t, 3> shape, int bits, int lead) {
  const auto [a, b, c] = shape;
  const Bytes values = seeded<std::uint8_t>(a * b * c, 255);
  std::vector<int> axes;
  for (int axis = 0; axis < 3; ++axis) {
    if ((bits >> axis & 1) != 0) axes.push_back(axis);
  }
  Bytes expected(values.size());
  for (int64_t i = 0; i < a * b * c; ++i) {
    const auto place = [&](int axis, int64_t index) {
      return (bits >> axis & 1) != 0 ? shape[axis] - 1 - index : index;
    };
    expected[i] = values[(place(0, i / c / b) * b + place(1, i / c % b)) * c + place(2, i % c)];
  }
  const Placed x(device, values, lead);
  const Placed out(device, values, 3 * lead);
  for (const Placed<std::uint8_t>* result : {&out, &x}) {
    flip(device, {x.data(), DType::uint8, shape}, axes, {result->data(), DType::uint8, shape});
    CHECK_MESSAGE(result->read() == expected, a, " x ", b, " x ", c, ", axes ", bits);
  }
}

/// From an [a, b] matrix of elements of `bytes`, every `step`-th of its columns, as rows if it `transposes`.
struct View {
  int64_t a;
  int64_t b;
  int64_t bytes;
  bool transposes = true;
  int64_t step = 1;
};

void check_view(const Device& device, const View& view, int bits) {
  const Bytes values = seeded<std::uint8_t>(view.a * view.b * view.bytes, 255);
  std::array<int64_t, 3> shape{view.a, (view.b + view.step - 1) / view.step, view.bytes};
  std::array<int64_t, 3> strides{view.b * view.bytes, view.step * view.bytes, 1};
  if (view.transposes) {
    std::swap(shape[0], shape[1]);
    std::swap(strides[0], strides[1]);
  }
  Bytes expected;
  for (int64_t i = 0; i < shape[0]; ++i) {
    for (int64_t j = 0; j < shape[1]; ++j) {
      const auto* element = &values[((bits & 1) != 0 ? shape[0] - 1 - i : i) * strides[0] +
                                    ((bits & 2) != 0 ? shape[1] - 1 - j : j) * strides[1]];
      expected.insert(expected.end(), element, element + view.bytes);
    }
  }
  const Placed x(device, values, 1);
  const Placed out(device, Bytes(expected.size() + 64), 3);
  const std::array axes{0, 1};
  flip(device, {x.data(), DType::uint8, shape, strides},
       std::span(axes).subspan(bits == 2 ? 1 : 0, std::popcount(static_cast<unsigned>(bits))),
       {out.data(), DType::uint8, shape});
  expected.resize(expected.size() + 64);
  CHECK_MESSAGE((out.read() == expected), view.a, " x ", view.b, " of ", view.bytes, ", axes ", bits);
}

/// Along the middle axis.
template <class T>
void check_sum(const Device& device, DType dtype, std::array<int64_t, 3> shape, bool exclusive, int lead) {
  const auto [a, b, c] = shape;
  const std::vector<T> values = seeded<T>(a * b * c, 9);
  std::vector<T> expected(values.size());
  for (int64_t i = 0; i < a * b * c; ++i) {
    const T before = i / c % b == 0 ? 5 : expected[i - c] + (exclusive ? values[i - c] : 0);
    expected[i] = before + (exclusive ? 0 : values[i]);
  }
  const Placed x(device, values, lead);
  const Placed out(device, values, lead);
  scan(device, {x.data(), dtype, shape}, {out.data(), dtype, shape},
       {.axis = 1, .exclusive = exclusive, .initial = 5.0});
  CHECK_MESSAGE(out.read() == expected, a, " x ", b, " x ", c);
}

void check_runs(const Device& device, int64_t records, int64_t fields, bool nontrivial, int lead) {
  Bytes keys = seeded<std::uint8_t>(records * fields, static_cast<int>(4 * fields));
  for (std::uint8_t& key : keys) key = key == 0 ? 128 : 0;
  Bytes values;
  std::vector<int64_t> offsets;
  std::vector<int64_t> lengths;
  for (int64_t first = 0, end = 1; first < records; first = end++) {
    const std::uint8_t* key = &keys[first * fields];
    while (end < records && std::memcmp(key, &keys[end * fields], fields) == 0) ++end;
    if (nontrivial && end - first == 1) continue;
    values.insert(values.end(), key, key + fields);
    offsets.push_back(first);
    lengths.push_back(end - first);
  }
  const Placed x(device, keys, lead);
  const Placed found(device, keys, lead);
  const Placed starts(device, std::vector<int64_t>(records), lead);
  const Placed sizes(device, std::vector<int64_t>(records), lead);
  const Placed count(device, std::vector<int64_t>{-1}, lead);
  run_length_encode(device, {x.data(), DType::uint8, {records, fields}},
                    {.values = {found.data(), DType::uint8, {records, fields}},
                     .offsets = {starts.data(), DType::uint64, {records}},
                     .lengths = {sizes.data(), DType::uint64, {records}},
                     .count = {count.data(), DType::uint64, {1}}},
                    {.nontrivial = nontrivial});
  CAPTURE(fields);
  REQUIRE(count.read()[0] == std::ssize(offsets));
  CHECK(found.front(values.size()) == values);
  CHECK(starts.front(offsets.size()) == offsets);
  CHECK(sizes.front(offsets.size()) == lengths);
}

}  // namespace

TEST_CASE("flip, scan and runs are right over several tiles") {
  for (const Device& device : devices()) {
    CAPTURE(device.name());
    check_flip(device, {44, 301, 3}, 0b010, 1);
    check_sum<std::int32_t>(device, DType::int32, {1, 40'001, 1}, false, 0);
    check_sum<std::int32_t>(device, DType::int32, {7, 3001, 1}, true, 0);
    check_runs(device, 140'001, 1, true, 0);
  }
}

TEST_CASE("a scan with a look-back can be captured in a graph") {
  for (const Device& device : real_gpus()) {
    constexpr int64_t count = 1 << 22;
    const DeviceArray x(device, std::vector<std::int32_t>(count, 1));
    const DeviceArray<std::int32_t> out(device, count);
    const auto call = [&](int64_t first, Stream stream) {
      scan(device, {x.data(), DType::int32, {count}}, {out.data(), DType::int32, {count}},
           {.initial = first, .stream = stream});
    };
    call(0, {});
    CHECK(device.time([&](Stream stream) { call(7, stream); }) > 0);
    CHECK(out.read().back() == count + 7);
  }
}

TEST_CASE("a flip takes the most axes that a tensor can have") {
  std::array<int64_t, TensorView::max_rank> shape{};
  shape.fill(1);
  std::vector<int> axes;
  constexpr int bits = 12;
  for (int bit = 0; bit < bits; ++bit) shape[2 * bit + 9] = 2;
  for (int bit = 0; bit < bits; bit += 2) axes.push_back(2 * bit + 9);
  std::vector<std::uint32_t> values(1 << bits);
  std::iota(values.begin(), values.end(), 0);
  for (const Device& device : devices()) {
    const DeviceArray x(device, values);
    const DeviceArray<std::uint32_t> out(device, values.size());
    flip(device, {x.data(), DType::uint32, shape}, axes, {out.data(), DType::uint32, shape});
    CHECK(std::ranges::equal(out.read(), values, {}, [](std::uint32_t index) { return index ^ 0xaaaU; }));
  }
}

TEST_CASE("more than 2^32 elements are flipped, scanned and encoded") {
  if (!is_full()) return report_skipped("it takes 5 GB: set RUDAJIT_TEST_FULL=1");
  constexpr int64_t count = (int64_t{1} << 32) + 1001;
  for (const Device& device : devices()) {
    if (device.name().starts_with("sim")) continue;
    const Buffer memory = device.allocate(count);
    const TensorView x(memory.get(), DType::uint8, {count});
    const auto at = [&](int64_t place) {
      std::byte value{};
      device.download({&value, 1}, memory.get() + place);
      return static_cast<int>(value);
    };
    const DeviceArray<std::uint8_t> one(device, Bytes{1});
    scan(device, {one.data(), DType::uint8, {count}, {0}}, x);
    CHECK(at(count - 1) == count % 256);
    scan(device, x, x, {.op = "max"});
    flip(device, x, std::array{0}, x);
    CHECK(at(0) == 255);
    CHECK(at(count - 3) == 3);

    // Offsets and lengths need room for every element, which only a CPU's untouched pages give for nothing.
    if (!device.name().starts_with("cpu")) continue;
    constexpr std::size_t room = 2 * count * sizeof(int64_t);
    void* pages = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(pages != MAP_FAILED);
    auto* offsets = static_cast<int64_t*>(pages);
    int64_t runs = 0;
    run_length_encode(
        device, x,
        {x, {offsets, DType::int64, {count}}, {offsets + count, DType::int64, {count}}, {&runs, DType::int64, {1}}});
    CHECK(runs == 255);
    CHECK(offsets[254] == count - 1);
    CHECK(offsets[count] == count - 254);
    munmap(pages, room);
  }
}

TEST_SUITE_BEGIN("host compiler");

TEST_CASE("flip, scan and runs are right on every level of CPU, at any address") {
  for (const std::string name : {"x86-64", "x86-64-v3", "x86-64-v4", "x86-64-v4-vnni", "armv8-a", "armv8.2-a"}) {
    if (!cpu_runs(Target::named(name).cpu) || (!is_full() && name != "x86-64-v3" && name != "armv8.2-a")) continue;
    CAPTURE(name);
    const Device device = Device::open("cpu:" + name);
    for (const int64_t last : {1, 2, 3, 5, 8, 13, 16, 17, 33, 64, 65, 1100}) {
      for (int bits = 0; bits < 8; ++bits) {
        for (const int64_t middle : {2, 7, 400}) check_flip(device, {3, middle, last}, bits, 1);
      }
    }
    for (const int64_t length : {1, 2, 3, 9, 1000, 70'001}) {
      check_sum<float>(device, DType::float32, {5, length, 1}, true, 1);
      if (!is_full()) continue;
      for (const int64_t width : {3, 41}) check_sum<std::uint16_t>(device, DType::uint16, {2, length, width}, false, 1);
    }
    for (const int64_t fields : is_full() ? std::vector<int64_t>{1, 3, 5, 6, 8, 31, 33} : std::vector<int64_t>{3}) {
      check_runs(device, 300'007 / fields, fields, fields % 2 == 1, 1);
    }
  }
}

TEST_CASE("transposed and stepped inputs are flipped on every level of CPU") {
  for (const std::string name : {"x86-64", "x86-64-v3", "x86-64-v4", "x86-64-v4-vnni", "armv8-a", "armv8.2-a"}) {
    const bool usual = name == "x86-64-v3" || name == "x86-64-v4-vnni" || name == "armv8.2-a";
    if (!cpu_runs(Target::named(name).cpu) || (!is_full() && !usual)) continue;
    CAPTURE(name);
    const Device device = Device::open("cpu:" + name);
    for (const int64_t bytes : is_full() ? std::vector<int64_t>{1, 2, 3, 4, 5, 8, 12, 16} : std::vector<int64_t>{4}) {
      for (int bits = 0; bits < 4; ++bits) {
        for (const int64_t rows : {64, 128, 131, 300}) check_view(device, {rows, 1100 - rows, bytes}, bits);
        if (!is_full()) continue;
        for (const int64_t few : {3, 7, 20}) {
          check_view(device, {few, 20'001, bytes}, bits);
          check_view(device, {20'001, few, bytes}, bits);
          check_view(device, {5, 70 * few + 1, bytes, false, few}, bits);
          check_view(device, {5, 2000 * few + 1, bytes, false, few}, bits);
        }
      }
      // Beyond the caches.
      check_view(device, {(17 << 20) / 1501 / bytes, 1501, bytes}, 3);
      if (!is_full()) continue;
      check_view(device, {1024, (17 << 10) / bytes, bytes}, 0);
      check_view(device, {3, (6 << 20) / bytes + 1, bytes}, 1);
      check_view(device, {(6 << 20) / bytes + 1, 3, bytes}, 1);
    }
  }
}

TEST_CASE("a float scan has the same bits whatever the number of threads") {
  const Device cpu = Device::open("cpu");
  std::vector<float> values = seeded<float>(1'000'000, 1'000'000);
  for (float& value : values) value = value / 1e6F - 0.5F;
  for (const auto& [columns, axis] : {std::pair<int64_t, int>{1, 0}, {100, 0}, {2000, 0}, {2000, 1}}) {
    const std::array shape{std::ssize(values) / columns, columns};
    const auto scanned = [&](int threads) {
      const ScopedThreads scoped(threads);
      std::vector<float> out(values.size());
      scan(cpu, {values.data(), DType::float32, shape}, {out.data(), DType::float32, shape}, {.axis = axis});
      return out;
    };
    const std::vector<float> alone = scanned(1);
    for (const int threads : {2, 3, 16}) CHECK(scanned(threads) == alone);
  }
}

TEST_CASE("the C API flips, scans and encodes") {
  constexpr rudajit_place host{RUDAJIT_CPU, 0};
  std::array<float, 4> values{3, 3, 1, 2};
  std::array<int64_t, 9> numbers{};
  const int64_t size = 4;
  const rudajit_tensor x{values.data(), host, 1, {RUDAJIT_FLOAT, 32, 1}, &size, nullptr, 0};
  const auto whole = [&](int first, int rank) {
    return rudajit_tensor{&numbers[first], host, rank, {RUDAJIT_INT, 64, 1}, &size, nullptr, 0};
  };

  const int last = -1;
  REQUIRE(rudajit_flip(nullptr, &x, &last, 1, &x, nullptr) == RUDAJIT_OK);
  CHECK(values == std::array<float, 4>{2, 1, 3, 3});

  const std::array outputs{whole(0, 1), whole(4, 1), whole(8, 0)};
  const rudajit_runs runs{&x, outputs.data(), &outputs[1], &outputs[2]};
  REQUIRE(rudajit_run_length_encode(nullptr, &x, &runs, nullptr) == RUDAJIT_OK);
  CHECK(numbers == std::array<int64_t, 9>{0, 1, 2, 0, 1, 1, 2, 0, 3});

  rudajit_scan_options options{};
  options.initial.kind = RUDAJIT_SIGNED_SCALAR;
  options.initial.signed_value = -1;
  REQUIRE(rudajit_scan(nullptr, &x, 0, &x, &options) == RUDAJIT_OK);
  CHECK(values == std::array<float, 4>{1, 2, 5, 8});

  options.op = "a + (b";
  CHECK(rudajit_scan(nullptr, &x, 0, &x, &options) == RUDAJIT_COMPILE_ERROR);
  CHECK(rudajit_last_error() == Holds{"op, column 5"});
  CHECK(rudajit_flip(nullptr, &x, nullptr, 1, &x, nullptr) == RUDAJIT_ARGUMENT_ERROR);
  CHECK(rudajit_run_length_encode(nullptr, &x, nullptr, nullptr) == RUDAJIT_ARGUMENT_ERROR);
}

TEST_SUITE_END();

}  // namespace rudajit::test
