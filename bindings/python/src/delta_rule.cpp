// The gated delta rule.
#include "rudajit/delta_rule.hpp"

#include <nanobind/stl/pair.h>

#include "call.hpp"
#include "options.hpp"
#include "rudajit/error.hpp"

namespace rudajit::python {
namespace {

using Lengths = Option<std::optional<std::vector<std::int64_t>>>;

/// Empty where the arguments are wrong, which the operation then says.
const TensorView& state_output(Call& call, nb::handle given, const TensorView& q, const TensorView& v,
                               const DeltaRuleOptions& options) {
  const TensorView* offsets = options.cu_seqlens;
  std::array<std::int64_t, 5> shape{};
  std::size_t rank = 1;
  if (q.rank == 4 && v.rank == 4 && std::max(q.shape[3], v.shape[3]) <= 256 &&
      (offsets == nullptr || (offsets->rank == 1 && offsets->shape[0] > 0))) {
    shape[0] = offsets != nullptr ? offsets->shape[0] - 1 : q.shape[0];
    if (options.states_after) shape[rank++] = std::ssize(*options.states_after);
    for (const std::int64_t size : {v.shape[2], q.shape[3], v.shape[3]}) shape[rank++] = size;
  }
  return call.output("state", given, DType::float32, std::span(shape).first(rank));
}

std::pair<nb::any, nb::any> call_gated_delta_rule(nb::handle q, nb::handle k, nb::handle v, nb::handle g,
                                                  nb::handle beta, Option<std::optional<float>> scale,
                                                  nb::handle initial_state, nb::handle state_indices,
                                                  nb::handle cu_seqlens, Flag normalize_qk, Text head_map,
                                                  Option<std::optional<int>> chunk, Lengths lengths, nb::handle out,
                                                  nb::handle status) {
  nb::object given_out = nb::borrow(out);
  nb::object given_state = nb::none();
  if (is_list_or_tuple(out)) {
    if (nb::len(out) != 2) {
      throw ArgumentError("out has " + std::to_string(nb::len(out)) + " items; it must be an array, or (out, state)");
    }
    given_out = out[0];
    given_state = out[1];
  }

  const auto states_after = lengths.named("states_after");
  Call call;
  const TensorView& queries = call.input("q", q);
  const TensorView& keys = call.input("k", k);
  const TensorView& values = call.input("v", v);
  const TensorView& decays = call.input("g", g);
  const TensorView& rates = call.input("beta", beta);
  const bool updates_pool = !state_indices.is_none() && !initial_state.is_none() && !states_after;
  DeltaRuleOptions options{.scale = scale.named("scale"),
                           .initial_state = updates_pool ? &call.writable("initial_state", initial_state)
                                                         : call.optional_input("initial_state", initial_state),
                           .state_indices = call.optional_input("state_indices", state_indices),
                           .cu_seqlens = call.optional_input("cu_seqlens", cu_seqlens),
                           .normalize_qk = normalize_qk.named("normalize_qk"),
                           .head_map = head_map_named(head_map.named("head_map")),
                           .chunk = chunk.named("chunk"),
                           .states_after = states_after,
                           .status = call.status_word(status)};
  const TensorView& result = call.output("out", given_out, queries.dtype, shape_of(values));
  const TensorView& state = updates_pool && given_state.is_none()
                                ? *options.initial_state
                                : state_output(call, given_state, queries, values, options);
  options.stream = call.stream();
  call.run([&] { gated_delta_rule(call.device(), queries, keys, values, decays, rates, result, &state, options); });
  return {call.result(result), call.result(state)};
}

const Definitions definitions([](nb::module_& module) {
  module.def(
      "gated_delta_rule", call_gated_delta_rule, "q"_a, "k"_a, "v"_a, "g"_a, "beta"_a, "scale"_a = nb::none(),
      "initial_state"_a = nb::none(), "state_indices"_a = nb::none(), "cu_seqlens"_a = nb::none(),
      "normalize_qk"_a = false, "head_map"_a = "grouped", "chunk"_a = nb::none(), "states_after"_a = nb::none(),
      nb::kw_only(), "out"_a = nb::none(), "status"_a = nb::none(),
      "Per token and value head: S *= exp(g); S += k (beta (v - S'k))'; out = scale S'q. Returns (out, state).\n\n"
      "q and k are [B, T, Hk, K], v is [B, T, Hv, V], g and beta are [B, T, Hv], and states are float32 "
      "[N, Hv, K, V]. `cu_seqlens` packs N sequences into B = 1. With `state_indices`, each updates its row of "
      "`initial_state` in place, and a negative index skips it. With `states_after`, state[i, j] is sequence i's "
      "after that many tokens, and `initial_state` is left as it is. `out` is an array, or (out, state).");
});

}  // namespace
}  // namespace rudajit::python
