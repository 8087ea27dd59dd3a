// The comptime parameters that the delta rule's kernels take on every device.
#pragma once

#include "common/delta_rule/call.hpp"
#include "runtime/ops/parameters.hpp"

namespace rudajit::delta_rule {

/// The types of common/delta_rule/modes.hpp.
enum Mode : int { plain, beta, beta_decay, decay, remaining };

inline Parameter mode_parameter(std::string_view name, Mode default_mode) {
  static constexpr std::array<std::string_view, 5> names{"plain", "beta", "beta_decay", "decay", "remaining"};
  return {.name = name,
          .kind = Parameter::Kind::type,
          .default_value = default_mode,
          .choices = names,
          .scope = "rudajit::delta_rule::modes"};
}

struct CommonParameters {
  Parameter dtype = dtype_parameter("dtype");
  Parameter key_size = integer_parameter("key_size", 128, 1, max_head_size);
  Parameter value_size = integer_parameter("value_size", 128, 1, max_head_size);
  Parameter q_mode = mode_parameter("q_mode", decay);
  Parameter k_mode = mode_parameter("k_mode", beta_decay);
  Parameter v_mode = mode_parameter("v_mode", beta);
  Parameter update_mode = mode_parameter("update_mode", remaining);
};

}  // namespace rudajit::delta_rule
