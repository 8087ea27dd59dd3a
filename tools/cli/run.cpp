// rudajit run: checks and times the operations that each tensor of a model is for.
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

struct Line {
  const GgufTensor* tensor;
  Format format;
  int rows;
  Trial trial;
  bool within_bound;

  [[nodiscard]] double gigabytes_per_second() const { return trial.bytes / trial.seconds / 1e9; }
  [[nodiscard]] double gigaoperations_per_second() const { return trial.operations / trial.seconds / 1e9; }
};

/// Only its name tells an embedding from another matrix: token_embd.weight, or position_embd.weight.
bool is_table(const GgufTensor& tensor) {
  return tensor.shape.size() == 2 && tensor.name.find("embd") != std::string::npos;
}

std::vector<const GgufTensor*> choose_tensors(const GgufModel& model, const std::vector<std::string>& names) {
  std::vector<const GgufTensor*> tensors;
  for (const std::string& name : names) {
    const GgufTensor& tensor = model.tensor(name);
    if (!holds_values(tensor)) {
      throw ArgumentError(fmt::format("--tensor {:?} has shape [{}]; run takes tensors that hold values", name,
                                      fmt::join(tensor.shape, ", ")));
    }
    static_cast<void>(model.blocks(name));  // refuses an unknown type
    tensors.push_back(&tensor);
  }
  if (!names.empty()) return tensors;

  for (const GgufTensor& tensor : model.tensors()) {
    if (!tensor.format) report_unknown_type(tensor);
    if (tensor.format && holds_values(tensor)) tensors.push_back(&tensor);
  }
  if (tensors.empty()) throw Error("the model has no tensor to run");
  return tensors;
}

void print_line(const Line& line) {
  fmt::print("{:<15} {:<8} {:>15} {:>5} {:>10.1f} {:>8.2f} {:>9.1f} {:>8.1e}  {}{}\n", line.trial.operation,
             line.format.name(), fmt::format("{}", fmt::join(line.tensor->shape, "x")), line.rows,
             line.trial.seconds * 1e6, line.gigabytes_per_second(), line.gigaoperations_per_second(), line.trial.error,
             printable(line.tensor->name), line.within_bound ? "" : "  OUT OF BOUND");
  std::fflush(stdout);
}

Json json_of(const Line& line) {
  return {{"name", line.tensor->name},
          {"operation", line.trial.operation},
          {"format", line.format.name()},
          {"shape", line.tensor->shape},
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
            "Run each tensor of a model; check and time the results",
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
    const std::vector<const GgufTensor*> tensors = choose_tensors(model, tensors_);
    if (json != nullptr) {
      *json = {{"device", device.name()},         {"hardware", device.model()}, {"target", device.target()},
               {"precision", name_of(precision)}, {"dtype", name_of(dtype)},    {"bound", bound}};
    } else {
      fmt::print("{}: {} ({}), {}, {}\n", device.name(), device.model(), device.target(), name_of(precision),
                 name_of(dtype));
      fmt::print("{:<15} {:<8} {:>15} {:>5} {:>10} {:>8} {:>9} {:>8}  {}\n", "operation", "format", "shape", "rows",
                 "time (us)", "GB/s", "GOP/s", "error", "tensor");
    }

    std::int64_t finished = 0;
    std::int64_t out_of_bound = 0;
    for (const GgufTensor* tensor : tensors) {
      const std::vector<Line> lines = try_tensor(model, *tensor, device, precision, dtype);
      out_of_bound += std::ranges::all_of(lines, &Line::within_bound) ? 0 : 1;
      if (json == nullptr) {
        std::ranges::for_each(lines, print_line);
      } else {
        for (const Line& line : lines) (*json)["results"].push_back(json_of(line));
        show_progress("tensors", ++finished, std::ssize(tensors));
      }
    }

    const Stats counts = stats();
    if (json != nullptr) {
      json->update({{"target", target_},
                    {"out_of_bound", out_of_bound},
                    {"compiled", counts.compiled},
                    {"disk_hits", counts.disk_hits}});
    } else {
      fmt::print("{} of {} tensors within the bound of {:.1e}; {} kernels compiled, {} loaded from disk\n",
                 std::ssize(tensors) - out_of_bound, tensors.size(), bound, counts.compiled, counts.disk_hits);
    }
    return out_of_bound == 0;
  }

 private:
  [[nodiscard]] std::vector<Line> try_tensor(const GgufModel& model, const GgufTensor& tensor, Device device,
                                             Precision precision, DType dtype) try {
    const std::vector<std::int64_t> flat = matrix_shape(tensor);
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): no tensor of an unknown type is chosen
    const support::BlockMatrix blocks{model.blocks(tensor.name), *tensor.format, flat[0], flat[1], tensor.big_endian};
    const Weight weight(blocks.blocks, blocks.format, tensor.shape.size() > 3 ? flat : tensor.shape, blocks.big_endian,
                        device);
    target_ = weight.device().target();
    std::vector<Line> lines;
    for (const int rows : rows_) {
      const auto note = [&](const Trial& trial, Precision bound) {
        lines.push_back({&tensor, blocks.format, rows, trial, trial.error <= error_bound(bound, dtype)});
      };
      if (tensor.shape.size() == 1) {
        for (const bool multiplies : {false, true})
          note(try_elementwise(weight, blocks, rows, dtype, multiplies), Precision::exact);
      } else {
        note(try_matmul(weight, blocks, rows, precision, dtype), precision);
      }
      if (is_table(tensor)) note(try_gather(weight, blocks, rows, dtype), Precision::exact);
    }
    return lines;
  } catch (const Error& error) {
    throw Error(fmt::format("tensor {:?}: {}", tensor.name, error.what()));
  }

  std::string path_;
  std::string device_;
  std::string precision_ = "exact";
  std::string dtype_ = "f32";
  std::vector<int> rows_ = {1, 32};
  std::vector<std::string> tensors_;
  std::string target_;  ///< of the weights, which a cache for a lower level of CPU can decide
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<Run>(); }

}  // namespace rudajit::cli
