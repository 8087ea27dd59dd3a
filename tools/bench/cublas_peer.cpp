#include "tools/bench/cublas_peer.hpp"

#include <algorithm>
#include <vector>

#include "tools/bench/checked_call.hpp"
#include "tools/support/host_values.hpp"
#include "tools/support/random_data.hpp"
#include "tools/timing/race.hpp"

namespace rudajit::bench {
namespace {

// Values of cublas_api.h, which a machine with no toolkit lacks.
constexpr int as_stored = 0;           // CUBLAS_OP_N
constexpr int transposed = 1;          // CUBLAS_OP_T
constexpr int bf16 = 14;               // CUDA_R_16BF
constexpr int f32_sums = 68;           // CUBLAS_COMPUTE_32F
constexpr int default_algorithm = -1;  // CUBLAS_GEMM_DEFAULT

/// What cuBLAS wants on Hopper. It cannot allocate its own under capture.
constexpr std::size_t workspace_bytes = std::size_t{32} << 20;

class Cublas {
 public:
  explicit Cublas(const Device& device) : workspace_(device.allocate(workspace_bytes)) {
    call(library_, "cublasCreate_v2", &handle_);
  }
  Cublas(const Cublas&) = delete;
  Cublas& operator=(const Cublas&) = delete;
  ~Cublas() { destroy_(handle_); }

  /// Seen by columns, out is [n, rows] = the transpose of w [k, n], by x [k, rows].
  void multiply(const TensorView& x, const void* w, const TensorView& out, Stream stream) const {
    const auto rows = static_cast<int>(x.shape[0]);
    const auto k = static_cast<int>(x.shape[1]);
    const auto n = static_cast<int>(out.shape[1]);
    const float one = 1;
    const float zero = 0;
    call(library_, "cublasSetStream_v2", handle_, stream.handle);
    call(library_, "cublasSetWorkspace_v2", handle_, workspace_.get(), workspace_bytes);
    call(library_, "cublasGemmEx", handle_, transposed, as_stored, n, rows, k, &one, w, bf16, k, x.data, bf16, k, &zero,
         out.data, bf16, n, f32_sums, default_algorithm);
  }

 private:
  SharedLibrary library_{"libcublas.so.13"};
  int (*destroy_)(void*) = library_.function<int(void*)>("cublasDestroy_v2");
  Buffer workspace_;
  void* handle_ = nullptr;
};

}  // namespace

std::map<std::int64_t, Figure> measure_cublas(const Device& device, const Options& options, Shape shape) {
  std::vector<std::int64_t> row_counts = options.rows;
  row_counts.push_back(arithmetic_bound_rows);
  const Format format = Format::named("bf16");
  const std::vector<std::byte> blocks = support::random_blocks(format, shape.n * shape.k, options.seed);
  const support::BlockMatrix w{.blocks = blocks, .format = format, .n = shape.n, .k = shape.k};
  const Activations x(DType::bfloat16, std::max(options.rows.back(), arithmetic_bound_rows), shape.k, options.seed);
  const Expected expected(x, w, row_counts);

  const Cublas cublas(device);
  const DeviceOperands operands(device, x, shape);
  std::vector<Buffer> copies;
  std::map<std::int64_t, Figure> figures;
  for (const std::int64_t rows : row_counts) {
    if (figures.contains(rows)) continue;
    const Batch batch = timing::plan_batch(options.rig, w, DType::bfloat16, rows);
    while (std::ssize(copies) < batch.copies) copies.push_back(support::to_device(device, blocks));
    const Contender contender = operands.contender(batch, expected, [&](int index, Stream stream) {
      cublas.multiply(operands.x(rows), copies[index % batch.copies].get(), operands.out(rows), stream);
    });
    figures[rows] = timing::race({contender}, options.rounds).front();
  }
  return figures;
}

}  // namespace rudajit::bench
