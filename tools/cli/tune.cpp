// rudajit tune: times the plans that a device offers for a model's matmuls, and keeps the winners.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

#include "rudajit/error.hpp"
#include "rudajit/kernels.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/models.hpp"
#include "tools/cli/terminal.hpp"
#include "tools/support/random_data.hpp"
#include "tools/timing/contest.hpp"

namespace rudajit::cli {
namespace {

using timing::Candidate;
using timing::Contest;

constexpr int most_gpu_rows = 4096;
/// A CPU takes longer inputs in slabs, and a timing of them takes seconds.
constexpr int most_cpu_rows = 256;

struct Result {
  support::BlockMatrix w;
  std::int64_t rows;
  DType dtype;
  Precision precision;
  Contest contest;
};

std::vector<WeightType> distinct_matrices(const GgufModel& model) {
  std::set<std::tuple<std::uint32_t, std::vector<std::int64_t>>> seen;
  std::vector<WeightType> matrices;
  for (const GgufTensor& tensor : model.tensors()) {
    if (!tensor.format) {
      report_unknown_type(tensor);
    } else if (tensor.shape.size() == 2 && holds_values(tensor) && seen.emplace(tensor.gguf_id, tensor.shape).second) {
      matrices.push_back({*tensor.format, tensor.shape});
    }
  }
  if (matrices.empty()) throw Error("the model has no matrix to tune for");
  return matrices;
}

/// Ascending powers of two.
std::vector<std::int64_t> row_counts(const std::vector<int>& given, int most) {
  std::set<std::int64_t> counts;
  for (const int rows : given) counts.insert(std::bit_ceil(static_cast<unsigned>(rows)));
  for (int rows = 1; given.empty() && rows <= most; rows *= 2) counts.insert(rows);
  return {counts.begin(), counts.end()};
}

void print_result(const Result& result) {
  const Contest& contest = result.contest;
  fmt::print("{:<8} {:>13} {:>5} {:<5} {:<8} {:>5} {:>10.1f} {:>10.1f}  {}\n", result.w.format.name(),
             fmt::format("{}x{}", result.w.n, result.w.k), result.rows, name_of(result.precision),
             name_of(result.dtype), contest.candidates.size(), contest.default_seconds * 1e6,
             contest.winner_seconds * 1e6, contest.best().description);
  for (const Candidate& candidate : contest.candidates) {
    if (candidate.failure.empty()) continue;
    fmt::print("  {} {}: {}\n", candidate.wrong ? "WRONG" : "left out", candidate.plan.description, candidate.failure);
  }
  std::fflush(stdout);
}

Json json_of(const Result& result) {
  Json json = {{"format", result.w.format.name()},
               {"shape", {result.w.n, result.w.k}},
               {"rows", result.rows},
               {"dtype", name_of(result.dtype)},
               {"precision", name_of(result.precision)}};
  json.update(json_of(result.contest));
  return json;
}

/// Holds a contest for each activation type, row count and precision of `scope`, and keeps the winners.
void tune_matrix(const WeightType& matrix, Device device, const WarmOptions& scope,
                 const std::function<void(const Result&)>& report) {
  const timing::Rig rig = timing::Rig::of(device.name(), cpu_threads());
  const timing::Shape shape{matrix.shape[0], matrix.shape[1]};
  const std::vector<std::byte> blocks = support::random_blocks(matrix.format, shape.n * shape.k, 1);
  const support::BlockMatrix w{.blocks = blocks, .format = matrix.format, .n = shape.n, .k = shape.k};
  const std::vector<std::int64_t>& row_counts = scope.tuning_rows;

  for (const DType dtype : scope.dtypes) {
    const std::vector<Weight> copies = timing::pack_copies(w, plan_batch(rig, w, dtype, row_counts.front()), device);
    const timing::Activations x(dtype, row_counts.back(), shape.k, 1);
    const timing::Expected expected(x, w, row_counts);
    const timing::DeviceOperands operands(device, x, shape);
    for (const std::int64_t rows : row_counts) {
      const timing::Batch batch = plan_batch(rig, w, dtype, rows);
      for (const Precision precision : scope.precisions) {
        const auto enter = [&](const NamedPlan& plan) {
          return operands.contender(batch, expected, copies, {.precision = precision, .plan = &plan.choices});
        };
        const Contest contest = timing::hold_contest(matmul_plans(copies[0], rows, dtype, precision), enter,
                                                     allowed_error(shape, precision, dtype));
        keep_plan(copies[0], rows, dtype, precision, contest.best().choices);
        report({w, rows, dtype, precision, contest});
      }
    }
  }
}

class Tune final : public Command {
 public:
  Usage usage() override {
    return {"tune",
            "Time the other plans for a model's matmuls on this device, and keep those that win",
            {{"MODEL", &path_, "A GGUF file, or any shard of one", true},
             {"--device", &device_, "cpu, cuda or cuda:N (default: the GPU, where there is one)"},
             {"--dtype", &dtypes_, "An activation type; may repeat (default: bf16 on a GPU, f32 on a CPU)"},
             {"--precision", &precisions_, "exact or fast; may repeat (default: both)"},
             {"--rows", &rows_, "A count of rows; may repeat (default: powers of two up to 4096; 256 on a CPU)"}}};
  }

  bool execute(Json* json) override {
    const Device device = open_device(device_);
    WarmOptions scope = scope_on(device);
    const std::vector<WeightType> matrices = distinct_matrices(open_model(path_, device));
    scope.progress = [](int done, int total) { show_progress("variants", done, total); };
    warm(matrices, scope);  // what does not compile is reported when its plan is tried

    if (json == nullptr) {
      fmt::print("{}: {} ({})\n", device.name(), device.model(), device.target());
      fmt::print("{:<8} {:>13} {:>5} {:<5} {:<8} {:>5} {:>10} {:>10}  {}\n", "format", "shape", "rows", "mode", "dtype",
                 "plans", "default us", "kept us", "kept plan");
    }
    const auto total =
        std::ssize(matrices) * std::ssize(scope.dtypes) * std::ssize(scope.tuning_rows) * std::ssize(scope.precisions);
    std::int64_t done = 0;
    std::int64_t improved = 0;
    std::int64_t wrong = 0;
    const auto report = [&](const Result& result) {
      improved += result.contest.winner == 0 ? 0 : 1;
      wrong += std::ranges::count(result.contest.candidates, true, &Candidate::wrong);
      show_progress("", 0, 0);
      json == nullptr ? print_result(result) : (*json)["results"].push_back(json_of(result));
      show_progress("cases", ++done, total);
    };
    for (const WeightType& matrix : matrices) tune_matrix(matrix, device, scope, report);

    if (json != nullptr) {
      json->update({{"device", device.name()}, {"hardware", device.model()}, {"improved", improved}, {"wrong", wrong}});
    } else {
      fmt::print("kept a faster plan than the default in {} of {} cases\n", improved, total);
    }
    return wrong == 0;
  }

 private:
  [[nodiscard]] WarmOptions scope_on(const Device& device) const {
    const bool cpu = device.name().starts_with("cpu");
    WarmOptions scope;
    scope.targets = {device.target()};
    scope.tuning_rows = row_counts(rows_, cpu ? most_cpu_rows : most_gpu_rows);
    for (const std::string& name : dtypes_) scope.dtypes.push_back(activation_named(name));
    if (dtypes_.empty()) scope.dtypes = {cpu ? DType::float32 : DType::bfloat16};
    for (const std::string& name : precisions_) scope.precisions.push_back(precision_named(name));
    return scope;
  }

  std::string path_;
  std::string device_;
  std::vector<std::string> dtypes_;
  std::vector<std::string> precisions_ = {"exact", "fast"};
  std::vector<int> rows_;
};

}  // namespace

std::unique_ptr<Command> tune_command() { return std::make_unique<Tune>(); }

}  // namespace rudajit::cli
