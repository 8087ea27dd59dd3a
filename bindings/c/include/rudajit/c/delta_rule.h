// The C API's gated delta rule. rudajit/delta_rule.hpp gives the shapes and the meaning of each option.
#pragma once

#include "rudajit/c/weight.h"

// NOLINTBEGIN(modernize-*): C
enum { RUDAJIT_GROUPED = 0, RUDAJIT_TILED = 1 };

/// A zeroed struct holds the defaults.
typedef struct rudajit_delta_rule_options {
  const float* scale;  ///< in the host's memory; null for K^-0.5
  const rudajit_tensor* initial_state;
  const rudajit_tensor* state_indices;
  const rudajit_tensor* cu_seqlens;
  int32_t normalize_qk;
  int32_t head_map;
  int32_t chunk;                ///< 1 to 128, or 0 for the plan's
  const int64_t* states_after;  ///< in the host's memory; null for the final state alone
  size_t states_after_count;
  int32_t* status;
  void* stream;
} rudajit_delta_rule_options;

/// A null device is q's. `state` and `options` may be null.
RUDAJIT_C rudajit_status rudajit_gated_delta_rule(const rudajit_device* device, const rudajit_tensor* q,
                                                  const rudajit_tensor* k, const rudajit_tensor* v,
                                                  const rudajit_tensor* g, const rudajit_tensor* beta,
                                                  const rudajit_tensor* out, const rudajit_tensor* state,
                                                  const rudajit_delta_rule_options* options);
// NOLINTEND(modernize-*)
