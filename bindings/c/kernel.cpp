#include "rudajit/c/kernel.h"

#include <array>
#include <forward_list>
#include <memory_resource>

#include "bindings/c/calls.hpp"
#include "rudajit/error.hpp"
#include "rudajit/user_kernel.hpp"

struct rudajit_kernel {
  rudajit::Kernel kernel;
};

using rudajit::c::guarded;
using rudajit::c::items;
using rudajit::c::required;
using rudajit::c::text;

namespace {

const char* or_empty(const char* given) { return given != nullptr ? given : ""; }

}  // namespace

rudajit_status rudajit_kernel_create(const char* source, const char* entry, const char* folder,
                                     rudajit_kernel** kernel) {
  return guarded([&] {
    rudajit_kernel*& handle = required("kernel", kernel);
    handle = new rudajit_kernel{rudajit::Kernel(text("source", source), or_empty(entry), or_empty(folder))};
  });
}

rudajit_status rudajit_kernel_from_file(const char* path, const char* entry, rudajit_kernel** kernel) {
  return guarded([&] {
    rudajit_kernel*& handle = required("kernel", kernel);
    handle = new rudajit_kernel{rudajit::Kernel::from_file(text("path", path), or_empty(entry))};
  });
}

void rudajit_kernel_free(rudajit_kernel* kernel) { delete kernel; }

rudajit_status rudajit_kernel_specialize(const rudajit_kernel* kernel, const rudajit_comptime* values, size_t count,
                                         rudajit_kernel** result) {
  return guarded([&] {
    rudajit_kernel*& handle = required("result", result);
    std::map<std::string, rudajit::Comptime> given;
    for (const rudajit_comptime& each : items("values", values, count)) {
      given.insert_or_assign(std::string(text("name", each.name)), std::string(text("value", each.value)));
    }
    handle = new rudajit_kernel{required("kernel", kernel).kernel.specialize(given)};
  });
}

rudajit_status rudajit_kernel_launch(const rudajit_kernel* kernel, const rudajit_device* device,
                                     const rudajit_argument* arguments, size_t count,
                                     const rudajit_launch_options* options) {
  return guarded([&] {
    const rudajit::Device where = required("device", device).device;
    const auto& [grid, block, shared_bytes, stream] = required("options", options);
    // Enough for 64 tensors, so that a warm launch allocates nothing.
    std::array<std::byte, 40'000> memory;
    std::pmr::monotonic_buffer_resource arena(memory.data(), memory.size());
    std::pmr::forward_list<rudajit::TensorView> views(&arena);
    const auto convert = [&](const rudajit_argument& each) -> rudajit::Argument {
      if (each.kind == RUDAJIT_ARGUMENT_INT) return each.integer;
      if (each.kind == RUDAJIT_ARGUMENT_UINT) return static_cast<uint64_t>(each.integer);
      if (each.kind == RUDAJIT_ARGUMENT_FLOAT) return each.real;
      if (each.kind == RUDAJIT_ARGUMENT_TENSOR)
        return views.emplace_front(rudajit::c::view("tensor", each.tensor, where));
      if (each.kind == RUDAJIT_ARGUMENT_ADDRESS) return each.address;
      throw rudajit::ArgumentError("an argument's kind is " + std::to_string(each.kind) + "; it must be from 0 to 4");
    };
    std::pmr::vector<rudajit::Argument> converted(&arena);
    converted.reserve(count);
    for (const rudajit_argument& each : items("arguments", arguments, count)) converted.push_back(convert(each));
    required("kernel", kernel)
        .kernel.launch(where, {grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]}, converted,
                       {shared_bytes, {stream}});
  });
}
