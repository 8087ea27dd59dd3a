// ggml's GGUF operations, on its CPU or CUDA backend. It takes and gives f32, whatever type rudajit is given.
#pragma once

#include <ggml-cpp.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "tools/bench/options.hpp"

namespace rudajit::bench {

struct OperationCase;
struct OperationWeight;

/// Where ggml would abort, these throw Error.
class GgmlPeer {
 public:
  explicit GgmlPeer(const Options& options);

  /// Also makes room for results and indices.
  void set_activations(const Activations& x, Shape shape, std::int64_t result_rows, std::int64_t indices = 0);
  /// False where the backend has no matmul for this format.
  bool set_weight(const support::BlockMatrix& w, int copies);
  [[nodiscard]] Contender contender(const Batch& batch, const Expected& expected) const;

  bool set_weight(const OperationWeight& w);
  [[nodiscard]] Contender contender(const OperationCase& batch);

  /// For a benchmark that builds a graph of its own.
  [[nodiscard]] ggml_backend_t backend() const { return backend_.get(); }
  [[nodiscard]] double seconds_of(ggml_cgraph* graph, int launches) const;

 private:
  using Use = std::function<ggml_tensor*(ggml_context*, ggml_tensor* weight)>;
  using Call = std::function<ggml_tensor*(ggml_context*, int call)>;
  using ReadRow = std::function<std::vector<float>(std::int64_t)>;

  bool set_weights(const support::BlockMatrix& w, std::int64_t matrices, int copies, const Use& use);
  [[nodiscard]] Contender checked_contender(int calls, const Call& call,
                                            const std::function<double(const ReadRow&)>& error) const;

  bool gpu_;
  ggml_backend_ptr backend_;
  std::vector<ggml_backend_buffer_type_t> weight_buffer_types_;  ///< the fastest first, as llama.cpp tries them

  ggml_context_ptr operand_context_;
  ggml_backend_buffer_ptr operand_buffer_;
  ggml_tensor* x_ = nullptr;
  ggml_tensor* out_ = nullptr;
  ggml_tensor* indices_ = nullptr;

  ggml_context_ptr weight_context_;
  ggml_backend_buffer_ptr weight_buffer_;
  std::vector<ggml_tensor*> weights_;
};

/// Blocks that ggml's quantizer made of Gaussian weights; random blocks for q8_1 and q8_k, which it does not make.
std::vector<std::byte> quantized_gaussian_blocks(Format format, std::int64_t values, std::uint64_t seed);

}  // namespace rudajit::bench
