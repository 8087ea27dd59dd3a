#include "tools/bench/delta_rule/sides.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "rudajit/delta_rule.hpp"
#include "rudajit/error.hpp"
#include "tools/support/host_values.hpp"
#include "tools/support/random_data.hpp"

namespace rudajit::bench {
namespace {

/// Swaps the axes of each square state.
std::vector<float> transposed(const std::vector<float>& states, std::int64_t size) {
  std::vector<float> turned(states.size());
  for (std::int64_t first = 0; first < std::ssize(states); first += size * size) {
    for (std::int64_t i = 0; i < size; ++i) {
      for (std::int64_t j = 0; j < size; ++j) turned[first + j * size + i] = states[first + i * size + j];
    }
  }
  return turned;
}

}  // namespace

DeltaWork::DeltaWork(const support::DeltaShape& shape, DType dtype, int layers, Hardware hardware)
    : inputs(shape, dtype, false, 1), layers(layers) {
  inputs.tiled = true;
  const std::vector<float> one = support::gaussian(shape.value_heads * shape.state_size(), 2);
  for (std::int64_t i = 0; i < shape.batch; ++i) initial_state.insert(initial_state.end(), one.begin(), one.end());
  const std::int64_t token_steps = hardware == Hardware::simulator ? 1 : hardware == Hardware::gpu ? 4096 : 256;
  calls =
      layers * static_cast<int>(std::clamp<std::int64_t>(token_steps / (shape.batch * shape.tokens * layers), 1, 256));
  expected_state.assign(initial_state.begin() + first_checked_state(), initial_state.end());
  expected_out =
      inputs.recur(shape.value_heads - 1, (shape.batch - 1) * shape.tokens, shape.batch * shape.tokens, expected_state);
}

std::int64_t DeltaWork::first_checked_output() const {
  const support::DeltaShape& shape = inputs.shape;
  return ((shape.batch - 1) * shape.tokens * shape.value_heads + shape.value_heads - 1) * shape.value_size;
}

double DeltaWork::error(const std::vector<float>& out, const std::vector<float>& state) const {
  const std::int64_t width = inputs.shape.value_size;
  support::RelativeError of_out;
  support::RelativeError of_state;
  for (std::int64_t i = 0; i < std::ssize(expected_out); ++i) {
    of_out.add(out[i / width * inputs.shape.value_heads * width + i % width], expected_out[i]);
  }
  for (std::size_t i = 0; i < expected_state.size(); ++i) of_state.add(state[i], expected_state[i]);
  return std::hypot(of_out.value(), of_state.value());
}

Contender our_side(const Device& device, const DeltaWork& work, const DeltaChoices& choices) {
  const support::DeltaInputs& inputs = work.inputs;
  const auto [batch, tokens, key_heads, heads, key_size, value_size] = inputs.shape;
  std::vector<Buffer> memory;
  const auto array = [&](const std::vector<float>& values, DType dtype, std::initializer_list<std::int64_t> shape) {
    const auto as_they_are = std::as_bytes(std::span(values));
    memory.push_back(dtype == DType::float32 ? support::to_device(device, as_they_are)
                                             : support::to_device(device, support::to_bytes(values, dtype)));
    return TensorView(memory.back().get(), dtype, shape);
  };
  const TensorView q = array(inputs.q, inputs.dtype, {batch, tokens, key_heads, key_size});
  const TensorView k = array(inputs.k, inputs.dtype, {batch, tokens, key_heads, key_size});
  const TensorView v = array(inputs.v, inputs.dtype, {batch, tokens, heads, value_size});
  const TensorView g = array(inputs.g, DType::float32, {batch, tokens, heads});
  const TensorView beta = array(inputs.beta, inputs.dtype, {batch, tokens, heads});
  const TensorView out = array(inputs.v, inputs.dtype, {batch, tokens, heads, value_size});
  std::vector<TensorView> states(std::int64_t{work.layers} * (choices.in_place ? 1 : 2));
  for (TensorView& state : states)
    state = array(work.initial_state, DType::float32, {batch, heads, key_size, value_size});
  std::vector<std::int32_t> rows(batch);
  std::iota(rows.begin(), rows.end(), 0);
  memory.push_back(support::to_device(device, std::as_bytes(std::span(rows))));
  const TensorView indices(memory.back().get(), DType::int32, {batch});

  const auto call = [=, layers = work.layers](int index, Stream stream) {
    static_cast<void>(memory);
    gated_delta_rule(device, q, k, v, g, beta, out, &states[states.size() - layers + index % layers],
                     {.initial_state = &states[index % layers],
                      .state_indices = choices.in_place ? &indices : nullptr,
                      .head_map = HeadMap::tiled,
                      .chunk = choices.chunk,
                      .stream = stream});
  };
  call(work.layers - 1, {});
  device.synchronize();
  const auto read = [&](const TensorView& view, std::int64_t first, std::int64_t end) {
    return support::from_device(device, static_cast<std::byte*>(view.data) + first * size_of(view.dtype), view.dtype,
                                end - first);
  };
  return {.error = work.error(read(out, work.first_checked_output(), std::ssize(inputs.v)),
                              read(states.back(), work.first_checked_state(), work.state_values())),
          .seconds_per_call = [device, call, calls = work.calls] {
            return device.time([&](Stream stream) {
              for (int index = 0; index < calls; ++index) call(index, stream);
            }) / calls;
          }};
}

Contender state_copier(const Device& cpu, const DeltaWork& work) {
  const std::int64_t bytes = work.state_values() * 4 / cpu_threads();
  const std::int64_t all = bytes * cpu_threads() * work.layers;
  const Buffer memory = cpu.allocate(2 * all);
  std::memset(memory.get(), 1, 2 * all);
  return {.seconds_per_call = [=, calls = work.calls, layers = work.layers] {
    return cpu.time([&](Stream /*stream*/) {
      for (int call = 0; call < calls; ++call) {
#pragma omp parallel for num_threads(cpu_threads())
        for (int thread = 0; thread < cpu_threads(); ++thread) {
          std::byte* from = memory.get() + (call % layers * cpu_threads() + thread) * bytes;
          std::memcpy(from + all, from, bytes);
        }
      }
    }) / (8.0 * work.state_values() * calls);
  }};
}

Contender ggml_side(const GgmlPeer& peer, const DeltaWork& work, Hardware hardware) {
  const support::DeltaInputs& inputs = work.inputs;
  const auto [batch, tokens, key_heads, heads, size, value_size] = inputs.shape;
  const std::size_t tensors = 5 + work.calls + work.layers;
  const std::size_t bytes = tensors * ggml_tensor_overhead() + ggml_graph_overhead_custom(tensors, false);
  const std::shared_ptr<ggml_context> context(ggml_init({bytes, nullptr, true}), ggml_free);
  const auto array = [&](std::int64_t width, std::int64_t rows, std::int64_t planes) {
    return ggml_new_tensor_4d(context.get(), GGML_TYPE_F32, width, rows, planes, batch);
  };
  const std::array<std::pair<ggml_tensor*, const std::vector<float>*>, 5> given{
      {{array(size, key_heads, tokens), &inputs.q},
       {array(size, key_heads, tokens), &inputs.k},
       {array(size, heads, tokens), &inputs.v},
       {array(1, heads, tokens), &inputs.g},
       {array(1, heads, tokens), &inputs.beta}}};
  std::vector<ggml_tensor*> states(work.layers);
  for (ggml_tensor*& state : states) state = array(size, size, heads);

  // Each layer's first call has room for its results, and the later ones share it.
  ggml_cgraph* graph = ggml_new_graph_custom(context.get(), tensors, false);
  std::shared_ptr<ggml_backend_buffer> buffer;
  for (int call = 0; call < work.calls; ++call) {
    ggml_tensor* result = ggml_gated_delta_net(context.get(), given[0].first, given[1].first, given[2].first,
                                               given[3].first, given[4].first, states[call % work.layers], 1);
    if (call >= work.layers)
      ggml_backend_tensor_alloc(buffer.get(), result, ggml_graph_node(graph, call % work.layers)->data);
    ggml_build_forward_expand(graph, result);
    if (call + 1 != work.layers) continue;
    buffer.reset(ggml_backend_alloc_ctx_tensors(context.get(), peer.backend()), ggml_backend_buffer_free);
    if (!buffer) throw Error("ggml is out of memory");
  }
  for (const auto& [tensor, values] : given) ggml_backend_tensor_set(tensor, values->data(), 0, ggml_nbytes(tensor));
  const std::vector<float> turned = transposed(work.initial_state, size);
  for (ggml_tensor* state : states) ggml_backend_tensor_set(state, turned.data(), 0, ggml_nbytes(state));

  // ggml-cuda runs a new graph eagerly, records it the second time, and replays it from then on.
  const bool gpu = hardware == Hardware::gpu;
  static_cast<void>(peer.seconds_of(graph, gpu ? 3 : 1));
  const auto read = [&](std::int64_t first, std::int64_t end) {
    std::vector<float> values(end - first);
    ggml_backend_tensor_get(ggml_graph_node(graph, 0), values.data(), first * sizeof(float),
                            values.size() * sizeof(float));
    return values;
  };
  const std::int64_t outputs = std::ssize(inputs.v);
  return {
      .error = work.error(read(work.first_checked_output(), outputs),
                          transposed(read(outputs + work.first_checked_state(), outputs + work.state_values()), size)),
      .seconds_per_call = [&peer, context, buffer, graph, gpu, calls = work.calls] {
        const double one = peer.seconds_of(graph, 1);
        return (gpu ? (peer.seconds_of(graph, 3) - one) / 2 : one) / calls;
      }};
}

}  // namespace rudajit::bench
