#include "rudajit/c/delta_rule.h"

#include <string>

#include "bindings/c/calls.hpp"
#include "rudajit/delta_rule.hpp"
#include "rudajit/error.hpp"

namespace c = rudajit::c;

rudajit_status rudajit_gated_delta_rule(const rudajit_device* device, const rudajit_tensor* q, const rudajit_tensor* k,
                                        const rudajit_tensor* v, const rudajit_tensor* g, const rudajit_tensor* beta,
                                        const rudajit_tensor* out, const rudajit_tensor* state,
                                        const rudajit_delta_rule_options* options) {
  return c::guarded([&] {
    const rudajit::Device on = c::device_for(device, "q", q);
    const rudajit_delta_rule_options given = c::or_defaults(options);
    if (given.head_map != RUDAJIT_GROUPED && given.head_map != RUDAJIT_TILED) {
      throw rudajit::ArgumentError("head_map is " + std::to_string(given.head_map) +
                                   "; it must be RUDAJIT_GROUPED or RUDAJIT_TILED");
    }
    const auto pointer = [](const std::optional<rudajit::TensorView>& view) { return view ? &*view : nullptr; };
    const auto initial_state = c::optional_view("initial_state", given.initial_state, on);
    const auto state_indices = c::optional_view("state_indices", given.state_indices, on);
    const auto cu_seqlens = c::optional_view("cu_seqlens", given.cu_seqlens, on);
    rudajit::DeltaRuleOptions chosen{.initial_state = pointer(initial_state),
                                     .state_indices = pointer(state_indices),
                                     .cu_seqlens = pointer(cu_seqlens),
                                     .normalize_qk = given.normalize_qk != 0,
                                     .head_map = static_cast<rudajit::HeadMap>(given.head_map),
                                     .status = given.status,
                                     .stream = {given.stream}};
    if (given.scale != nullptr) chosen.scale = *given.scale;
    if (given.chunk != 0) chosen.chunk = given.chunk;
    if (given.states_after != nullptr || given.states_after_count != 0) {
      chosen.states_after = c::items("states_after", given.states_after, given.states_after_count);
    }
    rudajit::gated_delta_rule(on, c::view("q", q, on), c::view("k", k, on), c::view("v", v, on), c::view("g", g, on),
                              c::view("beta", beta, on), c::view("out", out, on),
                              pointer(c::optional_view("state", state, on)), chosen);
  });
}
