// What a warm call costs the calling thread, on the smallest inputs, through C++ and through C.
// On a CPU that includes the kernel. On a GPU it includes the driver's launch, but not the wait for the kernel.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <cstdio>
#include <future>

#include "rudajit/rudajit.h"
#include "rudajit/rudajit.hpp"
#include "tools/support/random_data.hpp"
#include "tools/support/statistics.hpp"

namespace {

using rudajit::Device;
using rudajit::DType;
using rudajit::Stream;

constexpr std::int64_t columns = 16;
constexpr std::int64_t width = 32;

/// One thread's arrays, and its calls on them.
class Caller {
 public:
  explicit Caller(Device device) : device_(device) {
    const std::vector<std::byte> zeros(width * sizeof(float));
    device.upload(x_.get(), zeros);
    rudajit_device* handle = nullptr;
    rudajit_weight* packed = nullptr;
    check(rudajit_device_open(device.name().c_str(), &handle));
    check(rudajit_weight_create(blocks_.data(), blocks_.size(), "q8_0", shape_.data(), 2, 0, handle, &packed));
    rudajit_device_free(handle);
    c_weight_ = {packed, rudajit_weight_free};
  }

  void cpp_matmul() const {
    rudajit::matmul({x_.get(), DType::bfloat16, {width}}, weight_, {out_.get(), DType::bfloat16, {columns}},
                    {.precision = rudajit::Precision::fast, .stream = *stream_});
  }

  void c_matmul() const {
    const rudajit_dtype type{RUDAJIT_BFLOAT, 16, 1};
    const rudajit_tensor x{x_.get(), place_, 1, type, &width, nullptr, 0};
    const rudajit_tensor out{out_.get(), place_, 1, type, &columns, nullptr, 0};
    rudajit_matmul_options options{};
    options.precision = RUDAJIT_FAST;
    options.stream = stream_->handle;
    check(rudajit_matmul(&x, c_weight_.get(), &out, &options));
  }

  void cpp_flip() const {
    const std::array axes{0};
    rudajit::flip(device_, {x_.get(), DType::float32, {width}}, axes, {out_.get(), DType::float32, {width}},
                  {.stream = *stream_});
  }

  void cpp_own_kernel() const {
    kernel_.launch(device_, 1, width,
                   {rudajit::TensorView(x_.get(), DType::float32, {width}),
                    rudajit::TensorView(out_.get(), DType::float32, {width}), width},
                   {.stream = *stream_});
  }

  using Call = void (Caller::*)() const;

  /// In batches short enough for a GPU's queue never to fill.
  [[nodiscard]] double nanoseconds(Call call) const {
    constexpr int batch = 200;
    std::vector<double> times(1000);
    for (double& time : times) {
      const auto start = std::chrono::steady_clock::now();
      for (int index = 0; index < batch; ++index) (this->*call)();
      time = std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / batch;
      device_.synchronize(*stream_);
    }
    return rudajit::support::median(times);
  }

 private:
  static void check(rudajit_status status) {
    if (status != RUDAJIT_OK) throw rudajit::Error(rudajit_last_error());
  }

  Device device_;
  rudajit_place place_ = rudajit::place_of(device_);
  std::shared_ptr<const Stream> stream_ = device_.create_stream();
  rudajit::Format format_ = rudajit::Format::named("q8_0");
  std::array<std::int64_t, 2> shape_{columns, width};
  std::vector<std::byte> blocks_ = rudajit::support::random_blocks(format_, columns* width, 1);
  rudajit::Weight weight_{blocks_, format_, shape_, false, device_};
  std::shared_ptr<rudajit_weight> c_weight_;
  rudajit::Kernel kernel_{
      "__global__ void reverse(const float* x, float* out, int n) { out[threadIdx.x] = x[n - 1 - threadIdx.x]; }"};
  rudajit::Buffer x_ = device_.allocate(4096);
  rudajit::Buffer out_ = device_.allocate(4096);
};

void report(const char* name, Caller::Call call, const Caller& first, const Caller& second) {
  (second.*call)();
  const double alone = first.nanoseconds(call);
  auto other = std::async(std::launch::async, [&] { return second.nanoseconds(call); });
  const double together = first.nanoseconds(call);
  fmt::print("{:<28} {:8.0f} {:12.0f}\n", name, alone, std::max(together, other.get()));
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("The cost of a warm call on the smallest inputs");
  std::string name = "cpu";
  app.add_option("--device", name);
  CLI11_PARSE(app, argc, argv);

  const Caller first(Device::open(name));
  const Caller second(Device::open(name));
  fmt::print("{:<28} {:>8} {:>12}\n", "ns a call", "alone", "two threads");
  report("matmul, C++", &Caller::cpp_matmul, first, second);
  report("matmul, C", &Caller::c_matmul, first, second);
  report("flip, C++", &Caller::cpp_flip, first, second);
  if (name != "cpu") report("a flip of one's own, C++", &Caller::cpp_own_kernel, first, second);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
