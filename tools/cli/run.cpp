// rudajit run: checks and times a matmul with each matrix of a model.
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "rudajit/error.hpp"
#include "rudajit/kernels.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/models.hpp"
#include "tools/cli/terminal.hpp"
#include "tools/cli/trial.hpp"

namespace rudajit::cli {
namespace {

struct Matrix {
  const GgufTensor* tensor;
  support::BlockMatrix blocks;
};

struct Line {
  const Matrix* matrix;
  int rows;
  Trial trial;
  bool within_bound;

  [[nodiscard]] double gigabytes_per_second() const {
    return static_cast<double>(matrix->blocks.blocks.size()) / trial.seconds / 1e9;
  }
  [[nodiscard]] double gigaoperations_per_second() const {
    return 2.0 * rows * static_cast<double>(matrix->blocks.n * matrix->blocks.k) / trial.seconds / 1e9;
  }
};

Matrix matrix_of(const GgufModel& model, const GgufTensor& tensor) {
  const std::span<const std::byte> blocks = model.blocks(tensor.name);
  const std::vector<std::int64_t> shape = matrix_shape(tensor);
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): blocks() has refused an unknown type
  return {&tensor, {blocks, *tensor.format, shape[0], shape[1], tensor.big_endian}};
}

std::vector<Matrix> choose_matrices(const GgufModel& model, const std::vector<std::string>& names) {
  std::vector<Matrix> matrices;
  for (const std::string& name : names) {
    const GgufTensor& tensor = model.tensor(name);
    if (!is_matrix(tensor)) {
      throw ArgumentError(fmt::format("--tensor {:?} has shape [{}]; run takes matrices that hold values", name,
                                      fmt::join(tensor.shape, ", ")));
    }
    matrices.push_back(matrix_of(model, tensor));
  }
  if (!names.empty()) return matrices;

  for (const GgufTensor& tensor : model.tensors()) {
    if (!tensor.format) report_unknown_type(tensor);
    if (tensor.format && is_matrix(tensor)) matrices.push_back(matrix_of(model, tensor));
  }
  if (matrices.empty()) throw Error("the model has no matrix to multiply by");
  return matrices;
}

void print_line(const Line& line) {
  const GgufTensor& tensor = *line.matrix->tensor;
  fmt::print("{:<8} {:>15} {:>5} {:>10.1f} {:>8.2f} {:>9.1f} {:>8.1e}  {}{}\n", line.matrix->blocks.format.name(),
             fmt::format("{}", fmt::join(tensor.shape, "x")), line.rows, line.trial.seconds * 1e6,
             line.gigabytes_per_second(), line.gigaoperations_per_second(), line.trial.error, printable(tensor.name),
             line.within_bound ? "" : "  OUT OF BOUND");
  std::fflush(stdout);
}

Json json_of(const Line& line) {
  return {{"name", line.matrix->tensor->name},
          {"format", line.matrix->blocks.format.name()},
          {"shape", line.matrix->tensor->shape},
          {"rows", line.rows},
          {"seconds", line.trial.seconds},
          {"gigabytes_per_second", line.gigabytes_per_second()},
          {"gigaoperations_per_second", line.gigaoperations_per_second()},
          {"error", line.trial.error},
          {"within_bound", line.within_bound}};
}

class Run final : public Command {
 public:
  Usage usage() override {
    return {"run",
            "Multiply by each matrix of a model; check and time the results",
            {{"MODEL", &path_, "A GGUF file, or any shard of one (default: the sample model)"},
             {"--device", &device_, "cpu, cuda, cuda:N or sim (default: the GPU, where there is one)"},
             {"--precision", &precision_, "exact (default) or fast"},
             {"--dtype", &dtype_, "The activations' type: f32 (default), f16 or bf16"},
             {"--rows", &rows_, "A count of activation rows; may repeat (default: 1 and 32)"},
             {"--tensor", &tensors_, "Only this tensor; may repeat"}}};
  }

  bool execute(Json* json) override {
    const Precision precision = precision_named(precision_);
    const DType dtype = activation_named(dtype_);
    const double bound = error_bound(precision, dtype);
    const Device device = open_device(device_);
    const GgufModel model = open_model(path_, device);
    const std::vector<Matrix> matrices = choose_matrices(model, tensors_);
    if (json != nullptr) {
      *json = {{"device", device.name()},         {"hardware", device.model()}, {"target", device.target()},
               {"precision", name_of(precision)}, {"dtype", name_of(dtype)},    {"bound", bound}};
    } else {
      fmt::print("{}: {} ({}), {}, {}\n", device.name(), device.model(), device.target(), name_of(precision),
                 name_of(dtype));
      fmt::print("{:<8} {:>15} {:>5} {:>10} {:>8} {:>9} {:>8}  {}\n", "format", "shape", "rows", "time (us)", "GB/s",
                 "GOP/s", "error", "tensor");
    }

    std::int64_t finished = 0;
    std::int64_t out_of_bound = 0;
    for (const Matrix& matrix : matrices) {
      const std::vector<Line> lines = try_matrix(matrix, device, precision, dtype);
      out_of_bound += std::ranges::all_of(lines, &Line::within_bound) ? 0 : 1;
      if (json == nullptr) {
        std::ranges::for_each(lines, print_line);
      } else {
        for (const Line& line : lines) (*json)["results"].push_back(json_of(line));
        show_progress("matrices", ++finished, std::ssize(matrices));
      }
    }

    const Stats counts = stats();
    if (json != nullptr) {
      json->update({{"out_of_bound", out_of_bound}, {"compiled", counts.compiled}, {"disk_hits", counts.disk_hits}});
    } else {
      fmt::print("{} of {} matrices within the bound of {:.1e}; {} kernels compiled, {} loaded from disk\n",
                 std::ssize(matrices) - out_of_bound, matrices.size(), bound, counts.compiled, counts.disk_hits);
    }
    return out_of_bound == 0;
  }

 private:
  [[nodiscard]] std::vector<Line> try_matrix(const Matrix& matrix, Device device, Precision precision,
                                             DType dtype) const try {
    const support::BlockMatrix& blocks = matrix.blocks;
    const Weight weight(blocks.blocks, blocks.format, matrix_shape(*matrix.tensor), blocks.big_endian, device);
    std::vector<Line> lines;
    for (const int rows : rows_) {
      const Trial trial = try_matmul(weight, blocks, rows, precision, dtype);
      lines.push_back({&matrix, rows, trial, trial.error <= error_bound(precision, dtype)});
    }
    return lines;
  } catch (const Error& error) {
    throw Error(fmt::format("tensor {:?}: {}", matrix.tensor->name, error.what()));
  }

  std::string path_;
  std::string device_;
  std::string precision_ = "exact";
  std::string dtype_ = "f32";
  std::vector<int> rows_ = {1, 32};
  std::vector<std::string> tensors_;
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<Run>(); }

}  // namespace rudajit::cli
