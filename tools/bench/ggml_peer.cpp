#include "tools/bench/ggml_peer.hpp"

#include <ggml-cpu.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <memory>
#include <string>

#include "codegen/shared_library.hpp"
#include "rudajit/error.hpp"
#include "tools/support/random_data.hpp"

namespace rudajit::bench {
namespace {

ggml_type type_of(Format format) { return static_cast<ggml_type>(format.gguf_id()); }

/// q8_1 and q8_k are only activations to ggml, although its backends claim to take them as weights.
bool is_weight_type(Format format) { return type_of(format) != GGML_TYPE_Q8_1 && type_of(format) != GGML_TYPE_Q8_K; }

ggml_context_ptr new_context(std::size_t tensors) {
  const std::size_t bytes = tensors * ggml_tensor_overhead() + ggml_graph_overhead_custom(tensors, false);
  return ggml_context_ptr(ggml_init({.mem_size = bytes, .mem_buffer = nullptr, .no_alloc = true}));
}

ggml_backend_buffer_ptr allocate(ggml_context* context, ggml_backend_buffer_type_t type) {
  ggml_backend_buffer_ptr buffer(ggml_backend_alloc_ctx_tensors_from_buft(context, type));
  if (!buffer) throw Error("ggml is out of memory");
  return buffer;
}

ggml_backend_ptr open_cuda(int ordinal) {
  const SharedLibrary library("libggml-cuda.so");
  ggml_backend_ptr backend(library.function<ggml_backend_t(int)>("ggml_backend_cuda_init")(ordinal));
  if (!backend) throw Error("ggml-cuda cannot open GPU " + std::to_string(ordinal));
  return backend;
}

ggml_backend_ptr open_cpu(int threads) {
  const SharedLibrary library("libggml-cpu.so");
  ggml_backend_ptr backend(library.function<decltype(ggml_backend_cpu_init)>("ggml_backend_cpu_init")());
  ggml_threadpool_params parameters = ggml_threadpool_params_default(threads);
  ggml_threadpool* pool = library.function<decltype(ggml_threadpool_new)>("ggml_threadpool_new")(&parameters);
  library.function<decltype(ggml_backend_cpu_set_n_threads)>("ggml_backend_cpu_set_n_threads")(backend.get(), threads);
  library.function<decltype(ggml_backend_cpu_set_threadpool)>("ggml_backend_cpu_set_threadpool")(backend.get(), pool);
  return backend;
}

}  // namespace

GgmlPeer::GgmlPeer(const Options& options) : gpu_(options.rig.hardware == Hardware::gpu) {
  ggml_set_abort_callback([](const char* message) { throw Error(message); });
  ggml_log_set(
      [](ggml_log_level level, const char* text, void* /*user*/) {
        if (level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
      },
      nullptr);
  backend_ = gpu_ ? open_cuda(options.gpu_ordinal()) : open_cpu(options.threads);

  ggml_backend_dev_t device = ggml_backend_get_device(backend_.get());
  if (!gpu_) {
    const auto repacking_types = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
        ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), "ggml_backend_dev_get_extra_bufts"));
    for (auto* type = repacking_types(device); *type != nullptr; ++type) weight_buffer_types_.push_back(*type);
  }
  weight_buffer_types_.push_back(ggml_backend_dev_buffer_type(device));
}

void GgmlPeer::set_activations(const Activations& x, Shape shape, std::int64_t result_rows, std::int64_t indices) {
  operand_buffer_.reset();
  operand_context_ = new_context(3);
  x_ = ggml_new_tensor_2d(operand_context_.get(), GGML_TYPE_F32, shape.k, x.rows());
  out_ = ggml_new_tensor_2d(operand_context_.get(), GGML_TYPE_F32, shape.n, result_rows);
  indices_ = ggml_new_tensor_1d(operand_context_.get(), GGML_TYPE_I32, indices);
  operand_buffer_ = allocate(operand_context_.get(), ggml_backend_get_default_buffer_type(backend_.get()));
  if (x.rows() != 0) ggml_backend_tensor_set(x_, x.bytes(DType::float32).data(), 0, ggml_nbytes(x_));
}

bool GgmlPeer::set_weight(const support::BlockMatrix& w, int copies) {
  return set_weights(w, 1, copies,
                     [&](ggml_context* context, ggml_tensor* weight) { return ggml_mul_mat(context, weight, x_); });
}

bool GgmlPeer::set_weights(const support::BlockMatrix& w, std::int64_t matrices, int copies, const Use& use) {
  weights_.clear();
  weight_buffer_.reset();
  if (!is_weight_type(w.format)) return false;
  const auto new_weight = [&](ggml_context* context) {
    return ggml_new_tensor_3d(context, type_of(w.format), w.k, w.n, matrices);
  };
  const auto found = std::ranges::find_if(weight_buffer_types_, [&](ggml_backend_buffer_type_t type) {
    const ggml_context_ptr context = new_context(4);
    const ggml_backend_buffer_ptr empty(ggml_backend_buft_alloc_buffer(type, 0));
    ggml_tensor* weight = new_weight(context.get());
    weight->buffer = empty.get();
    return ggml_backend_supports_op(backend_.get(), use(context.get(), weight));
  });
  if (found == weight_buffer_types_.end()) return false;

  weight_context_ = new_context(copies);
  for (int copy = 0; copy < copies; ++copy) weights_.push_back(new_weight(weight_context_.get()));
  weight_buffer_ = allocate(weight_context_.get(), *found);
  ggml_backend_buffer_set_usage(weight_buffer_.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  for (ggml_tensor* weight : weights_) ggml_backend_tensor_set(weight, w.blocks.data(), 0, w.blocks.size());
  return true;
}

double GgmlPeer::seconds_of(ggml_cgraph* graph, int launches) const {
  const auto start = std::chrono::steady_clock::now();
  for (int launch = 0; launch < launches; ++launch) {
    if (ggml_backend_graph_compute_async(backend_.get(), graph) != GGML_STATUS_SUCCESS) throw Error("ggml failed");
  }
  ggml_backend_synchronize(backend_.get());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Contender GgmlPeer::contender(const Batch& batch, const Expected& expected) const {
  return checked_contender(
      batch.calls,
      [&](ggml_context* context, int call) {
        ggml_tensor* x = ggml_new_tensor_2d(context, GGML_TYPE_F32, x_->ne[0], batch.rows);
        ggml_backend_tensor_alloc(operand_buffer_.get(), x, x_->data);
        return ggml_mul_mat(context, weights_[call % batch.copies], x);
      },
      [&](const ReadRow& read_row) { return expected.error(batch.rows, read_row); });
}

Contender GgmlPeer::checked_contender(int calls, const Call& call,
                                      const std::function<double(const ReadRow&)>& error) const {
  constexpr std::size_t most_tensors_each = 4;
  const std::shared_ptr<ggml_context> context = new_context(calls * most_tensors_each);
  ggml_cgraph* graph = ggml_new_graph_custom(context.get(), calls * most_tensors_each, false);
  for (int index = 0; index < calls; ++index) {
    ggml_tensor* result = call(context.get(), index);
    // ggml-cuda tells its recorded graphs apart by nodes, addresses and strides, not by the type of the weight.
    ggml_set_name(result, ggml_type_name(weights_.front()->type));
    ggml_backend_tensor_alloc(operand_buffer_.get(), result, out_->data);
    ggml_build_forward_expand(graph, result);
  }

  // ggml-cuda runs a new graph eagerly, records it the second time, and replays it from then on.
  if (gpu_) static_cast<void>(seconds_of(graph, 2));
  const std::size_t row_bytes = out_->nb[1];
  ggml_backend_tensor_memset(out_, static_cast<std::uint8_t>(timing::poison), 0, ggml_nbytes(out_));
  static_cast<void>(seconds_of(graph, 1));

  const auto read_row = [&](std::int64_t row) {
    std::vector<float> values(out_->ne[0]);
    ggml_backend_tensor_get(out_, values.data(), row * row_bytes, row_bytes);
    return values;
  };
  const auto seconds_per_call = [this, context, graph, calls] {
    const double one = seconds_of(graph, 1);
    // ggml's events cannot be timed. The difference leaves out the host's share: the first launch and the wait.
    return (gpu_ ? (seconds_of(graph, 3) - one) / 2 : one) / calls;
  };
  return {.error = error(read_row), .seconds_per_call = seconds_per_call};
}

std::vector<std::byte> quantized_gaussian_blocks(Format format, std::int64_t values, std::uint64_t seed) {
  if (!is_weight_type(format)) return support::random_blocks(format, values, seed);
  constexpr std::int64_t pool_rows = 64;
  constexpr std::int64_t pool_width = 4096;
  constexpr float usual_weight = 0.04F;
  std::vector<float> weights = support::gaussian(pool_rows * pool_width, ~seed);
  for (float& weight : weights) weight *= usual_weight;

  const ggml_type type = type_of(format);
  const std::vector<float> importance(pool_width, 1.0F);
  std::vector<std::byte> pool(pool_rows * ggml_row_size(type, pool_width));
  ggml_quantize_chunk(type, weights.data(), pool.data(), 0, pool_rows, pool_width,
                      ggml_quantize_requires_imatrix(type) ? importance.data() : nullptr);
  return support::draw_blocks(pool, format, values, seed);
}

}  // namespace rudajit::bench
