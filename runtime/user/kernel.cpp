// Kernel: checks a launch against the kernel's signature, and converts its arguments.
#include <fmt/format.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "common/numbers.hpp"
#include "rudajit/error.hpp"
#include "rudajit/user_kernel.hpp"
#include "runtime/device/backend.hpp"
#include "runtime/ops/tensor_checks.hpp"
#include "runtime/user/registry.hpp"

namespace rudajit {
namespace {

using Kind = ParameterType::Kind;

template <class Bits, class Real>
std::string spelled(Real value, std::string_view suffix) {
  if (std::isnan(value)) return fmt::format("nan({:x}){}", std::bit_cast<Bits>(value), suffix);
  return fmt::format("{:.17e}{}", value, suffix);
}

/// Of a parameter that is a number, or points to numbers.
DType dtype_of(const ParameterType& type) {
  const int doublings = std::countr_zero(type.bytes);
  if (type.kind == Kind::signed_integer) return static_cast<DType>(static_cast<int>(DType::int8) + doublings);
  if (type.kind == Kind::unsigned_integer) return static_cast<DType>(static_cast<int>(DType::uint8) + doublings);
  if (type.kind == Kind::floating) return std::array{DType::float16, DType::float32, DType::float64}[doublings - 1];
  return type.kind == Kind::bfloat ? DType::bfloat16 : DType::boolean;
}

/// One argument as the bytes that the kernel reads.
struct Conversion {
  const ParameterType& type;
  int index;
  const KernelTemplate& kernel;

  [[nodiscard]] std::string mismatch(std::string_view given) const {
    const std::string_view element = type.kind == Kind::other ? "any type" : name_of(dtype_of(type));
    return fmt::format("arguments[{}] is {}; {} takes {}{} there", index, given, kernel.name,
                       type.pointer ? "an array of " : "", element);
  }

  template <std::integral Integer>
  u64 operator()(Integer number) const {
    if (type.pointer) throw TypeError(mismatch("a number"));
    // Through a double, a float would be rounded twice.
    if (type.kind == Kind::floating && type.bytes == 4) return std::bit_cast<u32>(static_cast<float>(number));
    if (type.kind == Kind::floating || type.kind == Kind::bfloat) return (*this)(static_cast<double>(number));
    const bool is_signed = type.kind == Kind::signed_integer;
    const u64 most = type.kind == Kind::boolean ? 1 : ~u64{0} >> (64 - 8 * type.bytes + (is_signed ? 1 : 0));
    if (std::cmp_greater(number, most) || std::cmp_less(number, is_signed ? static_cast<i64>(~most) : 0)) {
      throw ArgumentError(mismatch(std::to_string(number)));
    }
    return static_cast<u64>(number);
  }

  u64 operator()(double number) const {
    if (type.pointer || (type.kind != Kind::floating && type.kind != Kind::bfloat)) {
      throw TypeError(mismatch(fmt::format("the float {}", number)));
    }
    const auto single = static_cast<float>(number);
    if (type.bytes == 2) return type.kind == Kind::bfloat ? to_bf16(single) : to_f16(single);
    return type.bytes == 4 ? std::bit_cast<u32>(single) : std::bit_cast<u64>(number);
  }

  u64 operator()(const void* address) const {
    if (!type.pointer) throw TypeError(mismatch("a pointer"));
    if (reinterpret_cast<u64>(address) % type.alignment != 0) {
      throw ArgumentError(
          fmt::format("arguments[{}] starts at {}; it must be aligned to {} bytes", index, address, type.alignment));
    }
    return reinterpret_cast<u64>(address);
  }

  u64 operator()(const TensorView* array) const {
    if (!type.pointer || (type.kind != Kind::other && array->dtype != dtype_of(type))) {
      throw TypeError(mismatch(fmt::format("an array of {}", name_of(array->dtype))));
    }
    if (is_empty(*array)) return 0;
    i64 count = 1;
    for (int axis = array->rank - 1; axis >= 0; count *= array->shape[axis--]) {
      if (array->shape[axis] > 1 && array->strides[axis] != count) {
        throw ArgumentError(fmt::format("arguments[{}] has stride {} on axis {}; it must be contiguous", index,
                                        array->strides[axis], axis));
      }
    }
    return (*this)(static_cast<const void*>(array->data));
  }
};

template <class Result>
Result in_range(std::string_view name, std::int64_t value, std::int64_t least, std::int64_t most) {
  if (value < least || value > most)
    throw ArgumentError(fmt::format("{} is {}; it must be from {} to {}", name, value, least, most));
  return static_cast<Result>(value);
}

Variant variant_on(const KernelTemplate& kernel, Device device) {
  const Target& target = device.backend().target();
  if (!target.is_cuda()) {
    throw ArgumentError(fmt::format("{} is CUDA source, and its device is {}; it runs on a GPU, or in the simulator",
                                    kernel.name, device.name()));
  }
  return {kernel, target, {}};
}

}  // namespace

Comptime::Comptime(float value) : text(spelled<u32>(value, "f")) {}
Comptime::Comptime(double value) : text(spelled<u64>(value, "")) {}

Comptime::Comptime(const std::vector<Comptime>& items) : text("[") {
  for (const Comptime& item : items) text.append(text.size() == 1 ? "" : ",").append(item.text);
  text += ']';
}

Kernel::Kernel(std::string_view source, std::string_view entry, const std::filesystem::path& folder)
    : Kernel(user_template(UserSource::read(folder / "source.cu", std::string(source), std::string(entry)))) {}

Kernel Kernel::from_file(const std::filesystem::path& path, std::string_view entry) {
  return Kernel(user_template(UserSource::read(path, std::nullopt, std::string(entry))));
}

Kernel Kernel::specialize(const std::map<std::string, Comptime>& values) const {
  std::map<std::string, std::string> texts;
  for (const auto& [name, value] : values) texts.emplace(name, value.text);
  return Kernel(specialized(*kernel_, texts));
}

void Kernel::launch(Device device, Dimensions grid, Dimensions block, std::span<const Argument> arguments,
                    const LaunchOptions& options) const {
  const int rows = in_range<int>("block y", block.y, 1, 1024);
  const int planes = in_range<int>("block z", block.z, 1, 64);
  std::array<u64, Signature::most_parameters> slots;
  std::array<void*, Signature::most_parameters> addresses;
  const Launch launch{
      .variant = variant_on(*kernel_, device),
      .grid = {in_range<u32>("grid x", grid.x, 0, INT32_MAX), in_range<u32>("grid y", grid.y, 0, 65535),
               in_range<u32>("grid z", grid.z, 0, 65535)},
      .threads = in_range<int>("a block's size", in_range<i64>("block x", block.x, 1, 1024) * rows * planes, 1, 1024),
      .shared_bytes =
          in_range<int>("shared_bytes", options.shared_bytes, 0, max_shared_bytes(device.backend().target())),
      .block_yz = {rows, planes},
      .parameters = addresses.data()};

  const Signature& signature = device.backend().signature(launch.variant, options.stream);
  if (arguments.size() != signature.count) {
    throw TypeError(
        fmt::format("{} takes {} arguments, but {} came", kernel_->name, signature.count, arguments.size()));
  }
  for (int index = 0; index < signature.count; ++index) {
    slots[index] = std::visit(Conversion{signature.parameters[index], index, *kernel_}, arguments[index].value);
    addresses[index] = &slots[index];
  }
  device.backend().launch(launch, slots.data(), options.stream);
}

std::uint64_t Kernel::written_parameters(Device device, Stream stream) const {
  const Signature& signature = device.backend().signature(variant_on(*kernel_, device), stream);
  u64 written = 0;
  for (int index = 0; index < signature.count; ++index)
    written |= u64{signature.parameters[index].writes ? 1U : 0U} << index;
  return written;
}

std::string Kernel::describe() const {
  std::string text(kernel_->name);
  for (const auto& [name, value] : kernel_->user->values) text += fmt::format(" {}={}", name, value.text);
  return text;
}

}  // namespace rudajit
