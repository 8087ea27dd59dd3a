// Checks a run-length encoding, and plans it for each kind of device.
#include "runtime/ops/arrays/run_length.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "rudajit/error.hpp"
#include "runtime/ops/catalog.hpp"
#include "runtime/ops/parameters.hpp"
#include "runtime/ops/tensor_checks.hpp"

namespace rudajit {
namespace arrays {
namespace {

constexpr int all_fields = 0;
constexpr std::array<std::string_view, 1> equal_types{"all_fields"};
constexpr std::array<std::string_view, 2> equal_variables{"a", "b"};
constexpr Parameter equal_parameter{.name = "equal",
                                    .kind = Parameter::Kind::expression,
                                    .choices = equal_types,
                                    .scope = "rudajit::expression::runs",
                                    .variables = equal_variables};

const Parameter fields_parameter = integer_parameter("fields", 1, 0, most_baked_fields);
const std::array host_parameters{element_parameter(),
                                 equal_parameter,
                                 fields_parameter,
                                 boolean_parameter("records"),
                                 boolean_parameter("contiguous", true),
                                 boolean_parameter("gaps"),
                                 boolean_parameter("nontrivial")};
const KernelTemplate host_kernel{.name = "run_length",
                                 .header = "host/arrays/run_length.hpp",
                                 .symbol = "rudajit::host::RunLength",
                                 .parameters = host_parameters,
                                 .summary = "values, offsets and lengths of runs"};

const std::array gpu_parameters{element_parameter(),
                                equal_parameter,
                                fields_parameter,
                                boolean_parameter("records"),
                                boolean_parameter("staged", true),
                                boolean_parameter("nontrivial"),
                                boolean_parameter("wide")};
const KernelTemplate gpu_kernel{.name = "run_length",
                                .header = "cuda/arrays/run_length.cuh",
                                .symbol = "rudajit::cuda::RunLength",
                                .cuda = true,
                                .parameters = gpu_parameters,
                                .summary = "Values, offsets and lengths of runs, in one pass"};

const std::array values_parameters{integer_parameter("field_bytes", 4, 1, 16)};
const KernelTemplate values_kernel{.name = "run_values",
                                   .header = "cuda/arrays/run_length.cuh",
                                   .symbol = "rudajit::cuda::RunValues",
                                   .cuda = true,
                                   .parameters = values_parameters,
                                   .summary = "Moves the values of runs to the front of a strided input"};

struct Problem {
  RunArrays runs;
  DType dtype;
  int equal;
  bool of_records;
  bool nontrivial;

  [[nodiscard]] i64 record_bytes() const { return runs.fields * size_of(dtype); }
  [[nodiscard]] int baked_fields() const {
    return runs.fields <= most_baked_fields ? static_cast<int>(runs.fields) : 0;
  }
  [[nodiscard]] bool in_place() const { return runs.x.data == runs.values.data; }
  [[nodiscard]] bool is_contiguous(const Strided& array) const {
    return array.stride == record_bytes() && array.field_stride == size_of(dtype);
  }
};

/// The axes after the first as one. An axis that has no second element gets the stride of a contiguous array.
Strided strided(std::string_view name, const TensorView& view) {
  const i64 bytes = size_of(view.dtype);
  i64 fields = 1;
  i64 field_stride = 1;
  const bool empty = is_empty(view);
  for (int axis = view.rank - 1; axis > 0; fields *= view.shape[axis--]) {
    if (view.shape[axis] == 1 || empty) continue;
    if (fields == 1) field_stride = view.strides[axis];
    if (view.strides[axis] != fields * field_stride) {
      throw ArgumentError(fmt::format("{} has strides [{}]; the fields of a record must lie evenly apart", name,
                                      fmt::join(std::span(view.strides).first(view.rank), ", ")));
    }
  }
  return {static_cast<u8*>(view.data), (view.shape[0] > 1 ? view.strides[0] : fields) * bytes, field_stride * bytes};
}

/// Integers are equal if their bytes are, so a record of them is as good as one of fewer and wider ones.
void widen_fields(Problem& problem, const Target& target) {
  RunArrays& runs = problem.runs;
  const int bytes = size_of(problem.dtype);
  problem.dtype = without_sign(problem.dtype);
  problem.of_records = false;
  if (runs.x.field_stride != bytes || runs.values.field_stride != bytes) return;
  const i64 record_bytes = problem.record_bytes();
  if (problem.dtype >= DType::uint8 && problem.dtype <= DType::uint64) {
    int widest = common_alignment(sizeof(u64), record_bytes);
    if (target.is_cuda()) {
      widest =
          common_alignment(widest, address(runs.x.data), runs.x.stride, address(runs.values.data), runs.values.stride);
    }
    problem.dtype = static_cast<DType>(static_cast<int>(DType::uint8) + std::countr_zero(static_cast<u32>(widest)));
  } else if (is_complex(problem.dtype) && !target.is_cuda()) {
    problem.dtype = bytes == 4 ? DType::float16 : bytes == 8 ? DType::float32 : DType::float64;
  }
  runs.x.field_stride = runs.values.field_stride = size_of(problem.dtype);
  runs.fields = record_bytes / size_of(problem.dtype);
}

void encode_on_host(Launcher& launcher, const Problem& problem) {
  constexpr i64 tile_bytes = 256 << 10;
  const RunArrays& runs = problem.runs;
  const i64 record_bytes = std::max<i64>(problem.record_bytes(), 1);
  HostRunsArguments arguments;
  arguments.runs = runs;
  arguments.tile_records =
      std::min<i64>(round_up(tile_bytes / record_bytes + 1, least_tile_records), most_tile_records);
  const i64 tiles = std::max<i64>(1, divide_up(runs.records, arguments.tile_records));
  arguments.chain = launcher.chain(tiles, 2 * sizeof(u64));
  arguments.streams = runs.records * (record_bytes + i64{sizeof(u64)}) >= least_streamed_bytes;
  const bool contiguous = runs.x.field_stride == size_of(problem.dtype) && problem.is_contiguous(runs.values) &&
                          runs.offsets.stride == sizeof(u64) && runs.lengths.stride == sizeof(u64);
  // In place, a tile's values would land on those that an earlier one has yet to move.
  const i64 threads = problem.in_place() ? 1 : launcher.processors;
  const Variant variant(host_kernel, launcher.target,
                        {static_cast<int>(problem.dtype), problem.equal, problem.baked_fields(), problem.of_records,
                         contiguous, contiguous && !problem.is_contiguous(runs.x), problem.nontrivial});
  launcher.launch(host_launch(variant, std::min(threads, launcher.tasks(runs.records * record_bytes, tiles))),
                  arguments);
}

void encode_on_gpu(Launcher& launcher, const Problem& problem) {
  const RunArrays& runs = problem.runs;
  const int fields = problem.baked_fields();
  const int record_bytes = fields * size_of(problem.dtype);
  const bool staged = fields > 0 && record_bytes <= run_margin_bytes && problem.is_contiguous(runs.x) &&
                      common_alignment(16, address(runs.x.data)) == 16;
  const bool wide = runs.records > std::numeric_limits<i32>::max();
  const int words = run_words_a_warp(staged, fields, record_bytes);
  const int tile_records = block_threads * words;
  const i64 tiles = std::max<i64>(1, divide_up(runs.records, tile_records));
  const int shared_bytes =
      run_header_bytes + run_list_bytes(words) + (staged ? tile_records * record_bytes + 2 * run_margin_bytes : 0);

  GpuRunsArguments arguments{.runs = runs, .chain = launcher.look_back(tiles, wide ? 16 : 8)};
  // A staged tile has its values in hand before any later one writes.
  const bool values_follow = problem.in_place() && !staged;
  if (values_follow) arguments.runs.values.data = nullptr;
  const Variant variant(
      gpu_kernel, launcher.target,
      {static_cast<int>(problem.dtype), problem.equal, fields, problem.of_records, staged, problem.nontrivial, wide});
  launcher.launch(launcher.tiles_launch(variant, tiles, shared_bytes, arguments.chain), arguments);
  if (values_follow)
    launcher.launch(gpu_launch({values_kernel, launcher.target, {size_of(problem.dtype)}}, 1), arguments);
}

void check_runs(Device device, const TensorView& x, const Runs& out) {
  check_alike(x, "values", out.values, device, 1);
  const std::array<std::pair<std::string_view, const TensorView*>, 5> arrays{{{"x", &x},
                                                                              {"values", &out.values},
                                                                              {"offsets", &out.offsets},
                                                                              {"lengths", &out.lengths},
                                                                              {"count", &out.count}}};
  for (const auto& [name, view] : std::span(arrays).subspan(2)) {
    check_output(name, *view, device, 0);
    check_type(name, *view, {DType::uint64, DType::int64});
    const std::int64_t length = view == &out.count ? 1 : x.shape[0];
    if (view != &out.count || view->rank > 0) check_shape(name, *view, {&length, 1});
  }
  std::array<AddressRange, arrays.size()> ranges{};
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (is_empty(*arrays[i].second)) continue;
    ranges[i] = range_of(*arrays[i].second);
    for (std::size_t j = 0; j < i; ++j) {
      if (ranges[i].first < ranges[j].end && ranges[j].first < ranges[i].end &&
          (i != 1 || !is_same_view(x, out.values))) {
        throw ArgumentError(fmt::format("{} lies within the memory that {} spans; they must be apart", arrays[i].first,
                                        arrays[j].first));
      }
    }
  }
}

void add_run_length_variants(ManifestEntry& entry, const Target& target, std::vector<Variant>& variants) {
  const std::vector<std::int64_t> shape = entry.shape();
  if (shape.empty()) entry.refuse("shape", "has no axes");
  const DType dtype = entry.dtype(all_dtypes());
  const std::string equal = entry.text("equal", {""});
  const RunLengthOptions options{.equal = equal, .nontrivial = entry.boolean("nontrivial")};
  const TensorView x = imagined(entry, shape, dtype, 0);
  const TensorView numbers = imagined(entry, std::span(shape).first(1), DType::uint64, 1);
  Launcher launcher(target, variants);
  encode(launcher, x, {x, numbers, numbers, numbers}, options);
}

const RegisteredOperation registered({.name = "run_length_encode",
                                      .templates =
                                          [] { return std::vector{&host_kernel, &gpu_kernel, &values_kernel}; },
                                      .keys = {"shape", "dtype", "equal", "nontrivial"},
                                      .add_entry_variants = add_run_length_variants});

}  // namespace

void encode(Launcher& launcher, const TensorView& x, const Runs& out, const RunLengthOptions& options) {
  i64 fields = 1;
  for (const i64 size : shape_of(x).subspan(1)) fields *= size;
  Problem problem{.runs = {.x = strided("x", x),
                           .values = strided("values", out.values),
                           .offsets = strided("offsets", out.offsets),
                           .lengths = strided("lengths", out.lengths),
                           .count = static_cast<u8*>(out.count.data),
                           .records = x.shape[0],
                           .fields = fields},
                  .dtype = x.dtype,
                  .equal = options.equal.empty() ? all_fields : equal_parameter.parse(options.equal),
                  .of_records = x.rank > 1,
                  .nontrivial = options.nontrivial};
  if (problem.equal == all_fields) {
    widen_fields(problem, launcher.target);
  } else if (fields == 0) {
    throw ArgumentError("equal: the records of x have no fields for it to compare");
  }
  (launcher.target.is_cuda() ? encode_on_gpu : encode_on_host)(launcher, problem);
}

}  // namespace arrays

void run_length_encode(Device device, const TensorView& x, const Runs& out, const RunLengthOptions& options) {
  arrays::check_runs(device, x, out);
  arrays::Launcher::run(device, options.stream,
                        [&](arrays::Launcher& launcher) { arrays::encode(launcher, x, out, options); });
}

}  // namespace rudajit
