// Your own CUDA kernels, with comptime values, through the same cache as rudajit's.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "rudajit/device.hpp"
#include "rudajit/format.hpp"
#include "rudajit/tensor.hpp"

namespace RUDAJIT_API rudajit {

struct KernelTemplate;

/// A value that the source sees as comptime::NAME. Floats keep their type and every bit.
struct Comptime {
  template <std::integral Integer>
  Comptime(Integer value) : text(std::to_string(value)) {}
  Comptime(bool value) : text(value ? "true" : "false") {}
  Comptime(float value);
  Comptime(double value);
  Comptime(DType type) : text(name_of(type)) {}
  Comptime(Format format) : text(format.name()) {}
  Comptime(const std::vector<Comptime>& items);
  /// As the command line takes it: "128", "0.5f", "float16", "q4_k", "[1, 2]".
  Comptime(std::string spelled) : text(std::move(spelled)) {}
  Comptime(const char* spelled) : text(spelled) {}

  std::string text;
};

/// It is converted to the type that the kernel declares, if it fits. A view must outlive the launch call.
struct Argument {
  template <std::signed_integral Integer>
  Argument(Integer number) : value(std::int64_t{number}) {}
  template <std::unsigned_integral Integer>
  Argument(Integer number) : value(std::uint64_t{number}) {}
  Argument(double number) : value(number) {}
  /// Contiguous, and of the type that the pointer points to.
  Argument(const TensorView& array) : value(&array) {}
  /// Any address on the device, or null. Only its alignment is checked.
  Argument(const void* address) : value(address) {}
  Argument(std::nullptr_t) : value(static_cast<const void*>(nullptr)) {}

  std::variant<std::int64_t, std::uint64_t, double, const TensorView*, const void*> value;
};

struct Dimensions {
  Dimensions(std::int64_t x = 1, std::int64_t y = 1, std::int64_t z = 1) : x(x), y(y), z(z) {}
  std::int64_t x, y, z;
};

struct LaunchOptions {
  std::int64_t shared_bytes = 0;  ///< dynamic, up to all that the GPU has
  Stream stream{};
};

/// A handle: cheap to copy, valid until the process ends, and safe to use from many threads.
class Kernel {
 public:
  /// `entry` names a __global__ function, as in "scale" or "ns::scale<comptime::F>"; empty, the only one. Quoted
  /// includes are read now, from `folder`, by default the current one.
  explicit Kernel(std::string_view source, std::string_view entry = {}, const std::filesystem::path& folder = {});
  static Kernel from_file(const std::filesystem::path& path, std::string_view entry = {});

  /// This kernel with further values, or other ones. Nothing is compiled before the first launch.
  [[nodiscard]] Kernel specialize(const std::map<std::string, Comptime>& values) const;

  /// On a GPU or the simulator. Throws CompileError, and ArgumentError for arguments that do not fit the kernel.
  void launch(Device device, Dimensions grid, Dimensions block, std::span<const Argument> arguments,
              const LaunchOptions& options = {}) const;
  void launch(Device device, Dimensions grid, Dimensions block, std::initializer_list<Argument> arguments,
              const LaunchOptions& options = {}) const {
    launch(device, grid, block, std::span(arguments.begin(), arguments.size()), options);
  }

  /// A bit for each parameter that points to something not const. Compiles the kernel if need be.
  [[nodiscard]] std::uint64_t written_parameters(Device device, Stream stream = {}) const;
  /// As `rudajit emit` takes it: "scale.cu:scale tile=128".
  [[nodiscard]] std::string describe() const;

 private:
  explicit Kernel(const KernelTemplate& kernel) : kernel_(&kernel) {}
  const KernelTemplate* kernel_;
};

}  // namespace RUDAJIT_API rudajit
