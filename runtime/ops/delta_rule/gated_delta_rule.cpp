#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "rudajit/delta_rule.hpp"
#include "rudajit/error.hpp"
#include "runtime/best_target.hpp"
#include "runtime/device/status_word.hpp"
#include "runtime/ops/delta_rule/launch.hpp"
#include "runtime/ops/tensor_checks.hpp"

namespace rudajit {
namespace delta_rule {
namespace {

/// Each has up to 32 tasks or blocks, and all of those are counted in 31 bits.
constexpr i64 max_states = (1 << 26) - 1;

struct Tensors {
  const TensorView& q;
  const TensorView& k;
  const TensorView& v;
  const TensorView& g;
  const TensorView& beta;
  const TensorView& out;
  const TensorView* state;
};

[[noreturn]] void refuse_shape(std::string_view name, const TensorView& view, std::string_view fitting) {
  throw ArgumentError(fmt::format("{} has shape [{}]; it must be {}", name, fmt::join(shape_of(view), ", "), fitting));
}

void check_sizes(std::string_view name, const TensorView& view, std::initializer_list<std::int64_t> expected) {
  check_shape(name, view, {expected.begin(), expected.size()});
}

bool is_same(const TensorView& a, const TensorView& b) {
  if (a.data != b.data || a.dtype != b.dtype || !std::ranges::equal(shape_of(a), shape_of(b))) return false;
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

void check_tokens(Device device, const Tensors& t) {
  check_input("q", t.q, device);
  check_activation("q", t.q);
  const auto fits = [](const TensorView& view) {
    return view.rank == 4 && view.shape[2] >= 1 && view.shape[3] >= 1 && view.shape[3] <= max_head_size;
  };
  if (!fits(t.q) || t.q.shape[1] > max_tokens) {
    refuse_shape("q", t.q, "[B, T, Hk, K], with T up to 2^30, Hk above 0, and K from 1 to 256");
  }
  const std::int64_t batch = t.q.shape[0];
  const std::int64_t tokens = t.q.shape[1];
  check_input("k", t.k, device);
  check_type("k", t.k, {t.q.dtype});
  check_shape("k", t.k, shape_of(t.q));
  check_input("v", t.v, device);
  check_type("v", t.v, {t.q.dtype});
  if (!fits(t.v) || t.v.shape[0] != batch || t.v.shape[1] != tokens || t.v.shape[2] % t.q.shape[2] != 0) {
    refuse_shape("v", t.v,
                 fmt::format("[{}, {}, Hv, V], with Hv a multiple of q's {} heads, and V from 1 to 256", batch, tokens,
                             t.q.shape[2]));
  }
  for (const auto& [name, gate] : {std::pair<std::string_view, const TensorView*>("g", &t.g), {"beta", &t.beta}}) {
    check_input(name, *gate, device);
    check_activation(name, *gate);
    check_shape(name, *gate, shape_of(t.v).first(3));
  }
  check_output("out", t.out, device);
  check_type("out", t.out, {t.q.dtype});
  check_shape("out", t.out, shape_of(t.v));
}

void check_integers(std::string_view name, const TensorView& view, Device device) {
  check_input(name, view, device);
  check_type(name, view, {DType::int32, DType::int64});
}

/// Returns their number.
std::int64_t check_sequences(Device device, const Tensors& t, const DeltaRuleOptions& options) {
  std::int64_t sequences = t.q.shape[0];
  if (const TensorView* offsets = options.cu_seqlens) {
    check_integers("cu_seqlens", *offsets, device);
    if (offsets->rank != 1 || offsets->shape[0] < 1) refuse_shape("cu_seqlens", *offsets, "[N + 1], for N sequences");
    if (sequences != 1) refuse_shape("q", t.q, "[1, T, Hk, K] where cu_seqlens packs the sequences");
    sequences = offsets->shape[0] - 1;
  }
  if (sequences >= max_states / t.v.shape[2]) {
    throw ArgumentError(fmt::format("there are {} sequences of {} value heads; a call takes fewer than 2^26 states",
                                    sequences, t.v.shape[2]));
  }
  if (options.state_indices != nullptr) {
    check_integers("state_indices", *options.state_indices, device);
    check_sizes("state_indices", *options.state_indices, {sequences});
    if (options.initial_state == nullptr)
      throw ArgumentError("state_indices needs an initial_state, the pool of states");
  }
  return sequences;
}

/// Returns what the states are written to, or null.
const TensorView* check_states(Device device, const Tensors& t, const DeltaRuleOptions& options,
                               std::int64_t sequences) {
  const std::int64_t heads = t.v.shape[2];
  const TensorView* initial = options.initial_state;
  const bool updates_pool = options.state_indices != nullptr && !options.states_after;
  if (initial != nullptr) {
    (updates_pool ? check_output : check_input)("initial_state", *initial, device, 1);
    check_type("initial_state", *initial, {DType::float32});
    const std::int64_t rows = options.state_indices != nullptr ? initial->shape[0] : sequences;
    check_sizes("initial_state", *initial, {rows, heads, t.q.shape[3], t.v.shape[3]});
  }
  if (updates_pool) {
    if (t.state == nullptr || is_same(*t.state, *initial)) return initial;
    throw ArgumentError("state is not initial_state, which state_indices has updated in place; give that one or none");
  }
  if (t.state == nullptr) {
    if (options.states_after) throw ArgumentError("states_after needs a state to write to");
    return nullptr;
  }
  check_output("state", *t.state, device);
  check_type("state", *t.state, {DType::float32});
  if (!options.states_after) {
    check_sizes("state", *t.state, {sequences, heads, t.q.shape[3], t.v.shape[3]});
    return t.state;
  }
  for (const std::int64_t length : *options.states_after) {
    if (length < 0) throw ArgumentError(fmt::format("states_after holds {}; lengths must be 0 or more", length));
  }
  check_sizes("state", *t.state, {sequences, std::ssize(*options.states_after), heads, t.q.shape[3], t.v.shape[3]});
  return t.state;
}

/// `out` may be v itself, and the final states the initial ones.
void check_overlaps(const Tensors& t, const DeltaRuleOptions& options, const TensorView* results) {
  const auto range = [](const TensorView* view) {
    return view == nullptr || is_empty(*view) ? AddressRange{0, 0} : range_of(*view);
  };
  const AddressRange of_out = range(&t.out);
  const AddressRange of_results = range(results);
  const auto check = [&](std::string_view name, AddressRange own, bool may_be_out, bool may_be_results) {
    const auto meets = [&](AddressRange written) { return own.first < written.end && written.first < own.end; };
    const bool meets_out = meets(of_out) && !may_be_out;
    if (!meets_out && (!meets(of_results) || may_be_results)) return;
    throw ArgumentError(fmt::format("{} lies within the memory that {} spans; they must be apart",
                                    meets_out            ? "out"
                                    : results == t.state ? "state"
                                                         : "initial_state",
                                    name));
  };
  check("q", range(&t.q), false, false);
  check("k", range(&t.k), false, false);
  check("v", range(&t.v), is_same(t.v, t.out), false);
  check("g", range(&t.g), false, false);
  check("beta", range(&t.beta), false, false);
  check("cu_seqlens", range(options.cu_seqlens), false, false);
  check("state_indices", range(options.state_indices), false, false);
  if (const TensorView* initial = options.initial_state) {
    check("initial_state", range(initial), false, results != nullptr && is_same(*initial, *results));
  }
  check("state", of_results, false, true);
}

Tokens tokens_of(const TensorView& view) {
  return {view.data, view.strides[0], view.strides[1], view.strides[2], view.strides[3]};
}

Gate gate_of(const TensorView& view) { return {matrix_of(view, 0, view.strides[1]), view.strides[0]}; }

States states_of(const TensorView* view) {
  if (view == nullptr) return {};
  const std::int64_t* of_head = &view->strides[view->rank - 3];
  return {static_cast<float*>(view->data), view->strides[0], view->strides[1], of_head[0], of_head[1], of_head[2]};
}

Integers integers_of(const TensorView* view) {
  if (view == nullptr) return {};
  return {static_cast<const u8*>(view->data), view->strides[0] * size_of(view->dtype), view->dtype == DType::int64};
}

/// For a device whose memory the host can read.
std::string describe_bad_sequence(Call call) {
  const Integers given = std::exchange(call.indices, without_repeats(call));
  int index = 0;
  while (index < call.sequences && call.sequence(index).kind != Sequence::Kind::bad) ++index;
  if (index < call.sequences && given.data != nullptr && call.indices[index] >= call.pool_rows) {
    return fmt::format("state_indices[{}] is {}; {}", index, given[index],
                       given[index] < call.pool_rows ? "so is a later one, and no two sequences may update one row"
                                                     : fmt::format("initial_state has {} rows", call.pool_rows));
  }
  if (call.offsets.data == nullptr) return "state_indices has changed during the call";
  if (index < call.sequences && (index > 0 || call.offsets[0] == 0)) ++index;
  return fmt::format("cu_seqlens[{}] is {}; offsets must start at 0, never fall, and end at {} or less", index,
                     call.offsets[index], call.tokens);
}

}  // namespace
}  // namespace delta_rule

std::string_view name_of(HeadMap map) { return map == HeadMap::grouped ? "grouped" : "tiled"; }

HeadMap head_map_named(std::string_view name) {
  for (const HeadMap map : {HeadMap::grouped, HeadMap::tiled}) {
    if (name == name_of(map)) return map;
  }
  throw ArgumentError(fmt::format("head_map is {:?}; it must be grouped or tiled", name));
}

void gated_delta_rule(Device device, const TensorView& q, const TensorView& k, const TensorView& v, const TensorView& g,
                      const TensorView& beta, const TensorView& out, const TensorView* state,
                      const DeltaRuleOptions& options) {
  namespace rule = delta_rule;
  const rule::Tensors tensors{q, k, v, g, beta, out, state};
  rule::check_tokens(device, tensors);
  const std::int64_t sequences = rule::check_sequences(device, tensors, options);
  const TensorView* results = rule::check_states(device, tensors, options, sequences);
  rule::check_overlaps(tensors, options, results);
  if (options.chunk && (*options.chunk < 1 || *options.chunk > rule::max_chunk)) {
    throw ArgumentError(fmt::format("chunk is {}; it must be from 1 to {}", *options.chunk, rule::max_chunk));
  }
  const rule::Problem problem{.dtype = q.dtype,
                              .key_size = static_cast<int>(q.shape[3]),
                              .value_size = static_cast<int>(v.shape[3]),
                              .chunk = options.chunk.value_or(0),
                              .sequences = sequences,
                              .tokens = q.shape[1],
                              .value_heads = v.shape[2],
                              .packed = options.cu_seqlens != nullptr,
                              .pooled = options.state_indices != nullptr};
  if (q.shape[0] == 0) return;

  Backend& backend = device.backend();
  const rule::Plan plan = best_plan(
      backend.target(), [&](const Target& target) { return rule::plan(problem, target); }, &rule::Plan::main_variant);
  std::optional<StatusWord> word;
  if (problem.packed || problem.pooled) word.emplace(backend, options.status, options.stream);
  rule::Call call{.q = rule::tokens_of(q),
                  .k = rule::tokens_of(k),
                  .v = rule::tokens_of(v),
                  .out = rule::tokens_of(out),
                  .g = rule::gate_of(g),
                  .beta = rule::gate_of(beta),
                  .initial = rule::states_of(options.initial_state),
                  .results = rule::states_of(results),
                  .stops = {},
                  .offsets = rule::integers_of(options.cu_seqlens),
                  .indices = rule::integers_of(options.state_indices),
                  .pool_rows = problem.pooled ? options.initial_state->shape[0] : sequences,
                  .status = word ? word->status() : Status{},
                  .sequences = static_cast<int>(sequences),
                  .tokens = static_cast<int>(problem.tokens),
                  .key_heads = static_cast<int>(q.shape[2]),
                  .group = static_cast<int>(v.shape[2] / q.shape[2]),
                  .chunked_from = 0,
                  .scale = options.scale.value_or(1 / std::sqrt(static_cast<float>(problem.key_size))),
                  .tiled = options.head_map == HeadMap::tiled,
                  .normalize = options.normalize_qk,
                  .updates_pool = problem.pooled && !options.states_after};
  static constexpr std::int64_t whole = rule::max_tokens;
  const std::span<const std::int64_t> final_state(&whole, results != nullptr ? 1 : 0);
  rule::launch(backend, problem, plan, options.states_after.value_or(final_state), call, options.stream);
  if (word) word->check([&] { return rule::describe_bad_sequence(call); });
}

}  // namespace rudajit
