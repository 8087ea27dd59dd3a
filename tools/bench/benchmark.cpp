#include "tools/bench/benchmark.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <memory>

#include "rudajit/kernels.hpp"
#include "tools/bench/cublas_peer.hpp"
#include "tools/bench/ggml_peer.hpp"
#include "tools/bench/limits.hpp"
#include "tools/bench/operation_case.hpp"
#include "tools/bench/report.hpp"
#include "tools/support/host_values.hpp"
#include "tools/support/random_data.hpp"

namespace rudajit::bench {
namespace {

template <class Work>
void attempt(std::vector<std::string>& failures, std::string_view what, const Work& work) {
  try {
    work();
  } catch (const std::exception& error) {
    failures.push_back(fmt::format("{}: {}", what, error.what()));
  }
}

bool fits(Format format, Shape shape) { return shape.k % format.block_values() == 0; }

class Benchmark {
 public:
  explicit Benchmark(const Options& options) : options_(options), device_(Device::open(options.device)) {
    results_.device = device_.model() + " (" + device_.target() + ")";
    if (options_.rig.hardware == Hardware::gpu) {
      attempt(results_.peer_failures, "limits", [&] { results_.limits = measure_gpu_limits(device_, options_); });
    }
    if (options_.rig.hardware == Hardware::cpu) results_.limits = measure_cpu_limits(device_, options_);
    if (options_.peers) attempt(results_.peer_failures, "ggml", [&] { ggml_ = std::make_unique<GgmlPeer>(options_); });
    print_limits(options_, results_);
  }

  void run(const Options& options) {
    options_ = options;
    if (options_.rig.hardware == Hardware::gpu && options_.operation == Operation::matmul) compile_on_all_cores();
    if (options_.rig.hardware == Hardware::cpu) {
      memory_ = (multiplies_matrices(options_.operation) ? memory_reader : memory_copier)(device_, options_);
    }
    print_heading(options_);
    for (const Shape shape : options_.shapes) {
      attempt(results_.failures, fmt::format("{}x{}", shape.n, shape.k), [&] { run_shape(shape); });
    }
  }

  [[nodiscard]] const Results& results() const { return results_; }

 private:
  /// What fails to compile here fails again, with its reason, in the call that needs it.
  void compile_on_all_cores() const {
    std::vector<WeightType> weights;
    for (const Format format : options_.formats) {
      for (const Shape shape : options_.shapes) {
        if (fits(format, shape)) weights.push_back({.format = format, .shape = {shape.n, shape.k}});
      }
    }
    WarmOptions warming;
    warming.targets = {device_.target()};
    warming.dtypes = options_.dtypes;
    warming.precisions = options_.precisions;
    if (options_.plans) warming.tuning_rows = options_.rows;
    warm(weights, warming);
  }

  /// After a failure, ggml's state is unknown: it sits out the rest of the run, and is not even destroyed.
  template <class Work>
  void with_ggml(const Work& work) {
    if (!ggml_) return;
    const std::size_t failures = results_.peer_failures.size();
    attempt(results_.peer_failures, "ggml", work);
    if (results_.peer_failures.size() > failures)
      static_cast<void>(ggml_.release());  // NOLINT(bugprone-unused-return-value)
  }

  void run_shape(Shape shape) {
    cublas_.clear();
    if (options_.peers && options_.rig.hardware == Hardware::gpu && multiplies_matrices(options_.operation)) {
      attempt(results_.peer_failures, "cuBLAS",
              [&] { cublas_ = measure_cublas(device_, options_, cublas_shape(shape)); });
    }
    for (const DType dtype : options_.dtypes) {
      if (options_.operation != Operation::matmul) {
        for_each_format(shape, [&](Format format) { run_other({options_, format, shape}, dtype); });
        continue;
      }
      const Activations x(dtype, options_.rows.back(), shape.k, options_.seed);
      const DeviceOperands operands(device_, x, shape);
      with_ggml([&] { ggml_->set_activations(x, shape, x.rows()); });
      for_each_format(shape, [&](Format format) { run_weight(format, shape, x, operands); });
    }
  }

  /// One expert alone would leave most of a GPU idle, so cuBLAS gets those of a token as one matrix.
  [[nodiscard]] Shape cublas_shape(Shape shape) const {
    return {shape.n * (selects(options_.operation) ? options_.picked : 1), shape.k};
  }

  template <class Work>
  void for_each_format(Shape shape, const Work& work) {
    for (const Format format : options_.formats) {
      if (!fits(format, shape)) {
        fmt::print("{}: skipped, since {} is not whole blocks of {}\n", format.name(), shape.k, format.block_values());
        continue;
      }
      attempt(results_.failures, fmt::format("{} {}x{}", format.name(), shape.n, shape.k), [&] { work(format); });
      if (!options_.json_path.empty()) write_json(options_, results_);
    }
  }

  void run_other(const OperationWeight& weight, DType dtype) {
    const std::vector<Weight> copies = weight.pack(device_);
    bool ggml_has_format = false;
    with_ggml([&] { ggml_has_format = ggml_->set_weight(weight); });
    for (const std::int64_t rows : options_.rows) {
      const OperationCase batch(options_, weight, dtype, rows);
      std::vector<Cell> cells;
      std::vector<Contender> contenders;
      for (const Precision precision : options_.precisions) {
        Cell& cell = cells.emplace_back(new_cell(weight.format, weight.shape, rows, precision, dtype));
        cell.bytes = batch.bytes;
        cell.operations = batch.operations;
        contenders.push_back(batch.contender(device_, copies, precision));
      }
      if (ggml_has_format) with_ggml([&] { contenders.push_back(ggml_->contender(batch)); });
      race(cells, contenders, true);
    }
  }

  void run_weight(Format format, Shape shape, const Activations& x, const DeviceOperands& operands) {
    const std::vector<std::byte> blocks = options_.quantize
                                              ? quantized_gaussian_blocks(format, shape.n * shape.k, options_.seed)
                                              : support::random_blocks(format, shape.n * shape.k, options_.seed);
    const support::BlockMatrix w{.blocks = blocks, .format = format, .n = shape.n, .k = shape.k};
    const Expected expected(x, w, options_.rows);

    const Batch widest = timing::plan_batch(options_.rig, w, x.dtype(), options_.rows.front());
    const std::vector<Weight> copies = timing::pack_copies(w, widest, device_);
    bool ggml_has_format = false;
    with_ggml([&] { ggml_has_format = ggml_->set_weight(w, widest.copies); });

    for (const std::int64_t rows : options_.rows) {
      const Batch batch = timing::plan_batch(options_.rig, w, x.dtype(), rows);
      std::vector<Cell> cells;
      cells.reserve(options_.precisions.size());  // contenders point into them
      std::vector<Contender> contenders;
      for (const Precision precision : options_.precisions) {
        Cell& cell = cells.emplace_back(new_cell(format, shape, rows, precision, x.dtype()));
        cell.bytes = timing::bytes_of_call(w, x.dtype(), rows);
        cell.operations = timing::operations_of_call(shape, rows);
        const auto enter = [&](const NamedPlan& plan) {
          return operands.contender(batch, expected, copies, {.precision = precision, .plan = &plan.choices});
        };
        if (options_.plans) {
          const timing::Contest& contest =
              cell.contest.emplace(timing::hold_contest(matmul_plans(copies[0], rows, x.dtype(), precision), enter,
                                                        timing::allowed_error(shape, precision, x.dtype())));
          contenders.push_back(enter(contest.best()));
        } else {
          contenders.push_back(operands.contender(batch, expected, copies, {.precision = precision}));
        }
      }
      if (ggml_has_format) with_ggml([&] { contenders.push_back(ggml_->contender(batch, expected)); });
      race(cells, contenders, rows <= timing::most_streaming_rows, with_epilogue(batch, copies, operands));
    }
  }

  /// One for each precision, or none. The expression is any that the user gave, so its results are not checked.
  [[nodiscard]] std::vector<Contender> with_epilogue(const Batch& batch, std::span<const Weight> copies,
                                                     const DeviceOperands& operands) const {
    if (options_.epilogue.empty()) return {};
    TensorView operand = operands.out(batch.rows);
    const Activations values(operand.dtype, batch.rows, operand.shape[1], ~options_.seed);
    const Buffer memory = support::to_device(device_, values.bytes(operand.dtype));
    operand.data = memory.get();
    std::vector<Contender> contenders;
    for (const Precision precision : options_.precisions) {
      const auto run_batch = [=, this, &operands, keep = memory](Stream stream) {
        for (int call = 0; call < batch.calls; ++call) {
          matmul(operands.x(batch.rows), copies[call % batch.copies], operands.out(batch.rows),
                 {.precision = precision, .epilogue = options_.epilogue, .operands = {&operand, 1}, .stream = stream});
        }
      };
      run_batch({});
      contenders.push_back({.seconds_per_call = [=, this] { return device_.time(run_batch) / batch.calls; }});
    }
    return contenders;
  }

  [[nodiscard]] Cell new_cell(Format format, Shape shape, std::int64_t rows, Precision precision, DType dtype) const {
    Cell cell{.operation = options_.operation,
              .format = format,
              .shape = shape,
              .rows = rows,
              .precision = precision,
              .dtype = dtype};
    if (!cublas_.empty()) {
      const std::int64_t busy_rows = std::max(rows, arithmetic_bound_rows);
      if (cell.operation == Operation::matmul) cell.cublas = cublas_.at(rows);
      cell.peak_rate = timing::operations_of_call(cublas_shape(shape), busy_rows) / cublas_.at(busy_rows).seconds;
    }
    return cell;
  }

  /// `contenders` has one for each cell, and then ggml's, if it takes part. A virtual machine's limits can change
  /// by half within a run, so they take their turns too.
  void race(std::vector<Cell>& cells, std::vector<Contender> contenders, bool from_memory,
            const std::vector<Contender>& epilogues = {}) {
    const bool has_ggml = contenders.size() > cells.size();
    const bool has_memory = from_memory && options_.rig.hardware == Hardware::cpu;
    const bool has_peaks = options_.rig.hardware == Hardware::cpu && multiplies_matrices(options_.operation);
    const std::size_t epilogues_at = contenders.size();
    contenders.insert(contenders.end(), epilogues.begin(), epilogues.end());
    const std::size_t peaks_at = contenders.size();
    if (has_peaks) {
      for (const Cell& cell : cells) contenders.push_back(peak_runner(options_, cell.precision));
    }
    if (has_memory) contenders.push_back(memory_);
    const std::vector<Figure> figures = timing::race(contenders, options_.rounds);
    for (std::size_t i = 0; i < cells.size(); ++i) {
      cells[i].ours = figures[i];
      if (has_ggml) cells[i].ggml = figures[cells.size()];
      if (!epilogues.empty()) cells[i].epilogue_seconds = figures[epilogues_at + i].seconds;
      if (has_peaks) cells[i].peak_rate = 1 / figures[peaks_at + i].seconds;
      if (has_memory) cells[i].memory_rate = 1 / figures.back().seconds;
      print_cell(options_, results_.limits, cells[i]);
      results_.cells.push_back(cells[i]);
    }
  }

  Options options_;
  Device device_;
  Results results_;
  std::unique_ptr<GgmlPeer> ggml_;
  Contender memory_;                       ///< on a CPU
  std::map<std::int64_t, Figure> cublas_;  ///< for the shape at hand, by row count
};

}  // namespace

Results run_benchmark(std::span<const Options> runs) {
  Benchmark benchmark(runs.front());
  for (const Options& options : runs) benchmark.run(options);
  return benchmark.results();
}

}  // namespace rudajit::bench
