#include "rudajit/c/operations.h"

#include <algorithm>
#include <array>
#include <string>

#include "bindings/c/calls.hpp"
#include "rudajit/error.hpp"
#include "rudajit/operations.hpp"

using rudajit::c::guarded;
using rudajit::c::required;
using rudajit::c::view;

namespace {

rudajit::Precision precision_of(int32_t given) {
  if (given != RUDAJIT_EXACT && given != RUDAJIT_FAST) {
    throw rudajit::ArgumentError("precision is " + std::to_string(given) +
                                 "; it must be RUDAJIT_EXACT or RUDAJIT_FAST");
  }
  return static_cast<rudajit::Precision>(given);
}

/// Calls `body()` with the epilogue put into `options`. Only a call with operands pays for their views.
template <class Options, class Body>
void with_epilogue(const rudajit_epilogue& given, rudajit::Device device, Options& options, const Body& body) {
  if (given.expression != nullptr) options.epilogue = given.expression;
  if (given.operand_count == 0) return body();
  std::array<rudajit::TensorView, RUDAJIT_MAX_OPERANDS> views;
  if (given.operand_count > views.size()) {
    throw rudajit::ArgumentError("operands has " + std::to_string(given.operand_count) +
                                 " tensors; an epilogue takes up to " + std::to_string(views.size()));
  }
  std::ranges::transform(rudajit::c::items("operands", given.operands, given.operand_count), views.begin(),
                         [&](const rudajit_tensor& operand) { return view("an operand", &operand, device); });
  options.operands = std::span(views).first(given.operand_count);
  body();
}

rudajit_status combine(decltype(rudajit::add)& operation, const rudajit_tensor* x, const rudajit_weight* w,
                       const rudajit_tensor* out, void* stream) {
  return guarded([&] {
    const rudajit::Device device = required("w", w).device.device;
    operation(view("x", x, device), w->weight, view("out", out, device), {stream});
  });
}

}  // namespace

rudajit_status rudajit_matmul(const rudajit_tensor* x, const rudajit_weight* w, const rudajit_tensor* out,
                              const rudajit_matmul_options* options) {
  return guarded([&] {
    const rudajit::Device device = required("w", w).device.device;
    const rudajit_matmul_options given = rudajit::c::or_defaults(options);
    rudajit::MatmulOptions chosen;
    chosen.precision = precision_of(given.precision);
    chosen.stream = {given.stream};
    if (given.bias != nullptr && given.bias_weight != nullptr) {
      throw rudajit::ArgumentError("options has both bias and bias_weight; give one");
    }
    if (given.bias != nullptr) chosen.bias = view("bias", given.bias, device);
    if (given.bias_weight != nullptr) chosen.bias = given.bias_weight->weight;
    with_epilogue(given.epilogue, device, chosen,
                  [&] { rudajit::matmul(view("x", x, device), w->weight, view("out", out, device), chosen); });
  });
}

rudajit_status rudajit_matmul_selected(const rudajit_tensor* x, const rudajit_weight* w, const rudajit_tensor* indices,
                                       const rudajit_tensor* out, const rudajit_selected_options* options) {
  return guarded([&] {
    const rudajit::Device device = required("w", w).device.device;
    const rudajit_selected_options given = rudajit::c::or_defaults(options);
    rudajit::SelectedOptions chosen{
        .precision = precision_of(given.precision), .status = given.status, .stream = {given.stream}};
    with_epilogue(given.epilogue, device, chosen, [&] {
      rudajit::matmul_selected(view("x", x, device), w->weight, view("indices", indices, device),
                               view("out", out, device), chosen);
    });
  });
}

rudajit_status rudajit_gather(const rudajit_weight* w, const rudajit_tensor* indices, const rudajit_tensor* out,
                              const rudajit_gather_options* options) {
  return guarded([&] {
    const rudajit::Device device = required("w", w).device.device;
    const rudajit_gather_options given = rudajit::c::or_defaults(options);
    rudajit::gather(w->weight, view("indices", indices, device), view("out", out, device),
                    {given.status, {given.stream}});
  });
}

rudajit_status rudajit_add(const rudajit_tensor* x, const rudajit_weight* w, const rudajit_tensor* out, void* stream) {
  return combine(rudajit::add, x, w, out, stream);
}

rudajit_status rudajit_multiply(const rudajit_tensor* x, const rudajit_weight* w, const rudajit_tensor* out,
                                void* stream) {
  return combine(rudajit::multiply, x, w, out, stream);
}

rudajit_status rudajit_dequantize(const rudajit_weight* w, const rudajit_tensor* out, void* stream) {
  return guarded([&] {
    const rudajit::Device device = required("w", w).device.device;
    rudajit::dequantize(w->weight, view("out", out, device), {stream});
  });
}
