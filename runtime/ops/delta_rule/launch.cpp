#include "runtime/ops/delta_rule/launch.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "host/delta_rule/layout.hpp"
#include "runtime/device/cpu/cpu_backend.hpp"
#include "runtime/device/cpu/parallel_for.hpp"
#include "runtime/ops/delta_rule/cuda_plan.hpp"
#include "runtime/ops/host/geometry.hpp"

namespace rudajit::delta_rule {
namespace {

/// The states of one task stay in any second-level cache.
constexpr int most_task_state_bytes = 256 * 1024;
/// Loading q and k and multiplying them costs a task about as much as this many more columns.
constexpr int shared_work_in_columns = 16;
/// Fewer updates of a state's elements than this take less time than waking a second thread.
constexpr i64 least_parallel_updates = 1 << 15;
/// A worker claims this many heads of a recurrent call at once, since a claim waits for all its stores so far. Those
/// that bypass the caches take longer, and get four times as many.
constexpr int heads_per_claim = 4;

/// Valid until this thread's next call.
std::span<const Stop> sorted_stops(std::span<const std::int64_t> lengths, Stops& stops) {
  thread_local std::vector<Stop> many;
  stops.count = static_cast<int>(lengths.size());
  if (stops.count > Stops::few) many.resize(lengths.size());
  const std::span<Stop> sorted(stops.count > Stops::few ? many.data() : stops.own, lengths.size());
  for (int slot = 0; slot < stops.count; ++slot) {
    sorted[slot] = {static_cast<int>(std::min<i64>(lengths[slot], max_tokens)), slot};
  }
  std::ranges::sort(sorted, {}, &Stop::tokens);
  return sorted;
}

/// The split of each key head's work that ends soonest on these threads. Returns its parts.
int split_heads(const Problem& problem, const host::DeltaChunksLayout& layout, int threads,
                host::DeltaChunksArguments& arguments) {
  const Call& call = arguments.call;
  const int panels = divide_up(problem.value_size, layout.panel_width());
  const int most_heads = std::clamp(most_task_state_bytes / (4 * panels * layout.panel()), 1, call.group);
  // Of packed sequences, one may have nearly all the tokens.
  const i64 key_heads = (problem.packed ? 1 : problem.sequences) * call.key_heads;
  i64 least_cost = std::numeric_limits<i64>::max();
  int best_parts = 1;
  const auto consider = [&](int heads, int own_panels) {
    const int parts = divide_up(call.group, heads) * divide_up(panels, own_panels);
    const i64 cost =
        divide_up(key_heads * parts, threads) * (heads * own_panels * layout.panel_width() + shared_work_in_columns);
    if (cost >= least_cost) return;
    least_cost = cost;
    best_parts = parts;
    arguments.heads_per_task = heads;
    arguments.panels_per_task = own_panels;
  };
  for (int heads = most_heads; heads > 1; heads = divide_up(heads, 2)) consider(heads, panels);
  for (int own_panels = panels; own_panels > 1; own_panels = divide_up(own_panels, 2)) consider(1, own_panels);
  consider(1, 1);
  return best_parts;
}

/// A worker gets the same tasks in every call, in the order of memory, so it finds them in its cache or can prefetch.
struct Tasks {
  i64 count;
  int workers;
  int per_claim;

  [[nodiscard]] int each() const { return static_cast<int>(divide_up(count, workers)); }

  /// A kernel is given the first task of each claim.
  void run(Backend& backend, const Variant& variant, const void* arguments, int scratch_floats) const {
    const HostKernel kernel = host_entry_point(variant);
    const std::size_t stride = round_up(sizeof(float) * scratch_floats, worker_scratch_step);
    const Scratch scratch(backend, stride * workers, {});
    // Fetching the last few heads from another core's cache would take longer than waiting for it.
    const Shares shares{workers, divide_up(each(), per_claim), per_claim > 1 ? 1 : 0};
    parallel_for(shares, std::max(workers, backend.capacity().processors),
                 [=, *this, base = scratch.data()](i64 claim, int worker) {
                   const i64 share = claim / shares.tasks_each * each();
                   const i64 first = share + claim % shares.tasks_each * per_claim;
                   if (first < count) kernel(arguments, first, base + stride * worker);
                 });
  }
};

/// A model runs its other layers before it reads a new state, which by then has left the caches. So states are written
/// past them, unless they are tiny, or the caller steps one layer over and over and the last-level cache holds that.
bool bypasses_caches(const Call& call, double result_bytes) {
  constexpr double least_bytes = 256 << 10;
  constexpr double most_cached_bytes = 24 << 20;
  thread_local std::array<const float*, 2> last_states{};
  const bool repeats = std::ranges::find(last_states, call.initial.data) != last_states.end();
  last_states = {call.initial.data, call.results.data};
  return call.results.data != call.initial.data && result_bytes >= (repeats ? most_cached_bytes : least_bytes);
}

void launch_on_cpu(Backend& backend, const Problem& problem, const Plan& plan, Call call) {
  call.indices = without_repeats(call);
  const int lanes = host::vector_bytes_of(plan.main_variant().target) / 4;
  // Padding that has no tokens gets no tasks, which would leave a worker with less to do.
  const bool padded = problem.packed && (call.sequences == 0 || call.offsets[call.sequences] != call.tokens);
  const i64 states = (problem.sequences + (padded ? 1 : 0)) * problem.value_heads;
  const double state_values = 1.0 * states * problem.key_size * problem.value_size;
  const int threads = state_values * problem.tokens < least_parallel_updates ? 1 : backend.capacity().processors;
  const auto share_out = [&](i64 tasks, int per_claim) {
    return Tasks{tasks, static_cast<int>(std::clamp<i64>(tasks, 1, threads)), per_claim};
  };
  if (plan.chunks) {
    const host::DeltaChunksLayout layout{problem.key_size, plan.chunk, plan.tile_rows, plan.tile_vectors, lanes};
    host::DeltaChunksArguments arguments{call, 1, 1};
    const i64 tasks = problem.sequences * call.key_heads * split_heads(problem, layout, threads, arguments);
    share_out(tasks, 1).run(backend, *plan.chunks, &arguments,
                            layout.workspace() + arguments.heads_per_task * arguments.panels_per_task * layout.panel());
  }
  if (plan.steps) {
    const bool bypasses = bypasses_caches(call, 4 * state_values * call.stops.count);
    const Tasks tasks = share_out(states, bypasses ? 4 * heads_per_claim : heads_per_claim);
    const host::DeltaStepsArguments arguments{call, tasks.each(), bypasses, tasks.per_claim};
    tasks.run(backend, *plan.steps, &arguments, host::delta_steps_scratch(problem.key_size, problem.value_size, lanes));
  }
}

}  // namespace

Integers without_repeats(const Call& call) {
  if (!call.updates_pool || call.sequences < 2) return call.indices;
  thread_local std::vector<i64> memory;
  memory.resize(std::size_t{2} * call.sequences);
  const std::span<i64> rows = std::span(memory).first(call.sequences);
  const std::span<i64> sorted = std::span(memory).last(call.sequences);
  for (int i = 0; i < call.sequences; ++i) sorted[i] = rows[i] = call.indices[i];
  std::ranges::sort(sorted);
  if (std::adjacent_find(std::ranges::lower_bound(sorted, 0), sorted.end()) == sorted.end()) return call.indices;
  for (i64& row : rows) {
    if (row >= 0 && std::ranges::equal_range(sorted, row).size() > 1) row = call.pool_rows;
  }
  return {reinterpret_cast<const u8*>(rows.data()), sizeof(i64), true};
}

void launch(Backend& backend, const Problem& problem, const Plan& plan, std::span<const std::int64_t> lengths,
            Call& call, Stream stream) {
  call.chunked_from = plan.chunked_from;
  const std::span<const Stop> stops = sorted_stops(lengths, call.stops);
  if (backend.target().is_cuda()) {
    launch_on_gpu(backend, problem, plan, stops, call, stream);
  } else {
    call.stops.others = stops.data();
    launch_on_cpu(backend, problem, plan, call);
  }
}

}  // namespace rudajit::delta_rule
