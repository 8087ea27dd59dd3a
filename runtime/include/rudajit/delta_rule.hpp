// The gated delta rule: the linear attention of Qwen3-Next and Qwen3.5. docs/delta-rule.md is its manual.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "rudajit/device.hpp"
#include "rudajit/tensor.hpp"

namespace RUDAJIT_API rudajit {

/// The key head that value head h takes.
enum class HeadMap : std::uint8_t {
  grouped,  ///< h / (Hv / Hk), as in Hugging Face's files
  tiled,    ///< h % Hk, as in Qwen3.5's GGUF files
};

std::string_view name_of(HeadMap map);
HeadMap head_map_named(std::string_view name);

/// N is the number of sequences: B, or one less than the length of `cu_seqlens`. A null view is one that is not given.
struct DeltaRuleOptions {
  std::optional<float> scale{};  ///< by default K^-0.5
  /// f32 [N, Hv, K, V], or with `state_indices` a pool of any number of rows. By default zeros.
  const TensorView* initial_state = nullptr;
  /// i32 or i64 [N]. Sequence i reads and updates that row of `initial_state` in place. A negative index skips it.
  const TensorView* state_indices = nullptr;
  /// i32 or i64 [N + 1], rising from 0 to at most T, with B = 1. Tokens past the last offset give zeros.
  const TensorView* cu_seqlens = nullptr;
  bool normalize_qk = false;  ///< divides q and k by sqrt(sum of squares + 1e-6)
  HeadMap head_map = HeadMap::grouped;
  std::optional<int> chunk{};  ///< 1 to 128 tokens. By default the plan picks, and takes a few tokens one by one
  /// J lengths in the host's memory. state[i, j] is then sequence i's after its first min(states_after[j], length)
  /// tokens, and `initial_state` is left as it is.
  std::optional<std::span<const std::int64_t>> states_after{};
  /// A word in the device's memory that a bad offset or index sets to 1, in place of an IndexError.
  std::int32_t* status = nullptr;
  Stream stream{};
};

/// Per token and value head: S *= exp(g); S += k (beta (v - S'k))'; out = scale S'q.
///
/// q and k are [B, T, Hk, K], v and out [B, T, Hv, V], all of one type. g and beta are [B, T, Hv], each of any type of
/// activations. `state` is f32 [N, Hv, K, V] and may be `initial_state` itself; with `states_after` it is
/// [N, J, Hv, K, V]. It is null where it is not wanted, or where `state_indices` has the pool updated.
void gated_delta_rule(Device device, const TensorView& q, const TensorView& k, const TensorView& v, const TensorView& g,
                      const TensorView& beta, const TensorView& out, const TensorView* state,
                      const DeltaRuleOptions& options = {});

}  // namespace RUDAJIT_API rudajit
