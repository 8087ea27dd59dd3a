#include "rudajit/c/weight.h"

#include <string>

#include "bindings/c/calls.hpp"
#include "rudajit/error.hpp"

using rudajit::c::guarded;
using rudajit::c::items;
using rudajit::c::required;

namespace {

template <class Derive>
rudajit_status derived(const rudajit_weight* weight, rudajit_weight** result, const Derive& derive) {
  return guarded([&] {
    rudajit_weight*& handle = required("result", result);
    handle = new rudajit_weight(derive(required("weight", weight).weight));
  });
}

}  // namespace

rudajit_status rudajit_weight_create(const void* blocks, size_t bytes, const char* format, const int64_t* shape,
                                     int32_t ndim, int32_t big_endian, const rudajit_device* device,
                                     rudajit_weight** weight) {
  return guarded([&] {
    rudajit_weight*& result = required("weight", weight);
    if (ndim < 0) throw rudajit::ArgumentError("ndim is " + std::to_string(ndim) + "; it must be 1 or more");
    result = new rudajit_weight({items("blocks", static_cast<const std::byte*>(blocks), bytes),
                                 rudajit::Format::named(rudajit::c::text("format", format)),
                                 items("shape", shape, ndim), big_endian != 0, rudajit::c::device_or_cpu(device)});
  });
}

void rudajit_weight_free(rudajit_weight* weight) { delete weight; }

rudajit_status rudajit_weight_describe(const rudajit_weight* weight, rudajit_weight_info* info) {
  return guarded([&] {
    const rudajit::Weight& w = required("weight", weight).weight;
    required("info", info) = {.format = rudajit::c::name_of(w.format()),
                              .ndim = static_cast<int32_t>(w.shape().size()),
                              .shape = w.shape().data(),
                              .nbytes = w.nbytes(),
                              .file_bytes = w.file_bytes(),
                              .big_endian = w.big_endian() ? 1 : 0,
                              .device = &weight->device};
  });
}

rudajit_status rudajit_weight_blocks(const rudajit_weight* weight, void* out, size_t bytes, void* stream) {
  return guarded(
      [&] { required("weight", weight).weight.blocks(items("out", static_cast<std::byte*>(out), bytes), {stream}); });
}

rudajit_status rudajit_weight_to(const rudajit_weight* weight, const rudajit_device* device, rudajit_weight** result) {
  return derived(weight, result, [&](const rudajit::Weight& w) { return w.to(rudajit::c::device_or_cpu(device)); });
}

rudajit_status rudajit_weight_slice(const rudajit_weight* weight, int64_t first, int64_t end, rudajit_weight** result) {
  return derived(weight, result, [&](const rudajit::Weight& w) { return w.slice(first, end); });
}

rudajit_status rudajit_weight_at(const rudajit_weight* weight, int64_t index, rudajit_weight** result) {
  return derived(weight, result, [&](const rudajit::Weight& w) { return w[index]; });
}
