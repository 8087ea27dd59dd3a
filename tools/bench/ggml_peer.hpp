// ggml's matmul, on its CPU or CUDA backend. It takes and gives f32, whatever type rudajit is given.
#pragma once

#include <ggml-cpp.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tools/bench/options.hpp"

namespace rudajit::bench {

/// Where ggml would abort, these throw Error.
class GgmlPeer {
 public:
  explicit GgmlPeer(const Options& options);

  void set_activations(const Activations& x, Shape shape);
  /// False where the backend has no matmul for this format.
  bool set_weight(const support::BlockMatrix& w, int copies);
  [[nodiscard]] Contender contender(const Batch& batch, const Expected& expected) const;

 private:
  [[nodiscard]] ggml_backend_buffer_type_t buffer_type_for(const support::BlockMatrix& w) const;
  [[nodiscard]] double seconds_of(ggml_cgraph* graph, int launches) const;

  bool gpu_;
  ggml_backend_ptr backend_;
  std::vector<ggml_backend_buffer_type_t> weight_buffer_types_;  ///< the fastest first, as llama.cpp tries them

  ggml_context_ptr operand_context_;
  ggml_backend_buffer_ptr operand_buffer_;
  ggml_tensor* x_ = nullptr;
  ggml_tensor* out_ = nullptr;

  ggml_context_ptr weight_context_;
  ggml_backend_buffer_ptr weight_buffer_;
  std::vector<ggml_tensor*> weights_;
};

/// Blocks that ggml's quantizer made of Gaussian weights; random blocks for q8_1 and q8_k, which it does not make.
std::vector<std::byte> quantized_gaussian_blocks(Format format, std::int64_t values, std::uint64_t seed);

}  // namespace rudajit::bench
