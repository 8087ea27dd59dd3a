// The rows of a call are sorted by expert, and each expert's are one matmul, with the kernels that their number calls
// for. All the experts' work lies along one line of cost, which is cut into equal tasks.
#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>

#include "runtime/ops/host/bound_kernels.hpp"
#include "runtime/ops/host/run_matmul.hpp"

namespace rudajit::host {
namespace {

// Every worker that shares a band prepares all its rows, and every band decodes its whole expert.
constexpr int least_band_rows = 48;
constexpr int most_band_rows = 256;
constexpr double most_tasks_each = 32;

/// Rows of one expert that are multiplied together.
struct Band {
  const BoundKernels* kernels;
  int expert;
  int first;  ///< in the sorted rows
  int count;
  i64 start;  ///< on the line of cost
  i64 panel_cost;

  [[nodiscard]] i64 end() const { return start + panel_cost * kernels->panels(); }

  /// The panels that start from `from` and before `to`.
  [[nodiscard]] Part panels_within(i64 from, i64 to) const {
    const auto before = [&](i64 cost) {
      return static_cast<int>(divide_up(std::clamp(cost, start, end()) - start, panel_cost));
    };
    return {before(from), before(to)};
  }
};

class SelectedRun {
 public:
  explicit SelectedRun(const SelectedCall& call)
      : call_(call),
        backend_(call.weight.device.backend()),
        rows_(call.tokens * call.slots),
        memory_(backend_, rows_ * (sizeof(Band) + 2 * sizeof(RowPlace) + sizeof(u64)), {}),
        bands_(reinterpret_cast<Band*>(memory_.data())),
        keys_(reinterpret_cast<u64*>(bands_ + rows_)),
        out_places_(reinterpret_cast<RowPlace*>(keys_ + rows_)),
        x_places_(out_places_ + rows_) {}

  void run() {
    const int good_rows = sort_rows();
    for (int first = 0, end = 0; first < good_rows; first = end) {
      while (end < good_rows && expert_of(end) == expert_of(first)) ++end;
      add_bands(first, end - first);
    }
    if (band_count_ != 0) run_bands();
  }

 private:
  [[nodiscard]] int expert_of(int sorted_row) const { return static_cast<int>(keys_[sorted_row] >> 32); }

  /// Gives the number of rows whose index is good. The others are finished here.
  int sort_rows() {
    const auto experts = static_cast<int>(call_.weight.extent.count);
    int count = 0;
    for (int token = 0; token < call_.tokens; ++token) {
      for (int slot = 0; slot < call_.slots; ++slot) {
        if (const int expert = call_.indices.at(token, slot, experts); expert >= 0) {
          keys_[count++] = static_cast<u64>(expert) << 32 | static_cast<u64>(token) << 16 | slot;
          continue;
        }
        call_.status.set();
        fill_with_nan(RowPlace{token, slot}.in(call_.out));
      }
    }
    static_assert(max_selected_rows <= 1 << 16);
    std::sort(keys_, keys_ + count);
    for (int i = 0; i < count; ++i) {
      out_places_[i] = {static_cast<u16>(keys_[i] >> 16), static_cast<u16>(keys_[i])};
      x_places_[i] = {out_places_[i].matrix, out_places_[i].row % call_.inputs};
    }
    return count;
  }

  void fill_with_nan(const Matrix& row) const {
    // All ones is a NaN in every type.
    const int size = size_of(static_cast<DType>(row.element));
    for (i64 column = 0; column < call_.weight.extent.rows; ++column) {
      std::fill_n(static_cast<u8*>(row.data) + column * row.column_stride * size, size, u8{0xff});
    }
  }

  const BoundKernels& kernels_for(int rows) {
    std::optional<BoundKernels>& kernels = kernels_[std::min<i64>(rows, most_direct_rows + 1) - 1];
    if (!kernels) {
      const MatmulProblem problem{call_.weight.extent,
                                  rows,
                                  static_cast<DType>(call_.x.first.element),
                                  call_.precision,
                                  backend_.target(),
                                  call_.epilogue == nullptr ? EpilogueKind{} : call_.epilogue->kind};
      kernels.emplace(call_.weight, problem, default_choices(problem),
                      MatmulTensors{call_.x, call_.out, {}, call_.epilogue});
    }
    return *kernels;
  }

  /// The kernels follow from the expert's rows, not from a band's, so the number of threads changes no result.
  void add_bands(int first, int count) {
    const BoundKernels& kernels = kernels_for(count);
    const MatmulChoices& choices = kernels.choices();
    const int most_rows = std::clamp(rows_ / workers_, least_band_rows, most_band_rows);
    const int band_rows = round_up(divide_up(count, divide_up(count, most_rows)), choices.rows);
    for (int done = 0; done < count; done += band_rows) {
      const int rows = std::min(band_rows, count - done);
      const double cost = strip_cost(call_.weight.extent.width, kernels.record(), round_up(rows, choices.rows));
      const Band band{.kernels = &kernels,
                      .expert = expert_of(first),
                      .first = first + done,
                      .count = rows,
                      .start = total_cost_,
                      .panel_cost = static_cast<i64>(cost * std::max(choices.strips, 1)) + 1};
      bands_[band_count_++] = band;
      total_cost_ = band.end();
    }
    record_bytes_ = std::max(
        record_bytes_, static_cast<std::size_t>(kernels.weight().chunks()) * band_rows * kernels.record().bytes());
    kernel_bytes_ = std::max(kernel_bytes_, kernel_scratch_bytes(choices, band_rows, backend_.target()));
  }

  /// A worker's scratch holds the band that it prepared last, that band's records, and the kernel's own.
  void run_bands() const {
    const double worthwhile = std::max(static_cast<double>(total_cost_) / least_task_cost, 1.0);
    const int sharers = static_cast<int>(std::min<double>(worthwhile, workers_));
    const Shares shares{.count = sharers,
                        .tasks_each = static_cast<int>(std::min(worthwhile / sharers, most_tasks_each))};
    const i64 task_cost = divide_up(total_cost_, shares.count * shares.tasks_each);

    constexpr std::size_t records_at = 128;
    const std::size_t kernel_at = records_at + round_up(record_bytes_, 64);
    const std::size_t stride = round_up(kernel_at + kernel_bytes_, worker_scratch_step);
    const Scratch scratch(backend_, stride * sharers, {});
    const auto band_in = [](u8* own) -> const Band*& { return *reinterpret_cast<const Band**>(own); };
    for (int worker = 0; worker < sharers; ++worker) band_in(scratch.data() + worker * stride) = nullptr;

    const std::span<const Band> bands(bands_, band_count_);
    parallel_for(shares, workers_, [&](i64 task, int worker) {
      u8* own = scratch.data() + worker * stride;
      const i64 from = task * task_cost;
      const i64 to = from + task_cost;
      for (auto band = std::ranges::upper_bound(bands, from, {}, &Band::start) - 1;
           band != bands.end() && band->start < to; ++band) {
        const Part panels = band->panels_within(from, to);
        if (panels.first == panels.end) continue;
        const BoundKernels& kernels = *band->kernels;
        if (std::exchange(band_in(own), &*band) != &*band) {
          kernels.prepare(kernels.row_list(x_places_, band->first, band->count), own + records_at, 0, 1);
        }
        kernels.multiply(band->expert, kernels.row_list(out_places_, band->first, band->count), own + records_at,
                         panels, own + kernel_at);
      }
    });
  }

  const SelectedCall& call_;
  Backend& backend_;
  int workers_ = backend_.capacity().processors;
  int rows_;
  Scratch memory_;
  Band* bands_;
  u64* keys_;  ///< expert, token and slot
  RowPlace* out_places_;
  RowPlace* x_places_;
  int band_count_ = 0;
  i64 total_cost_ = 0;
  std::size_t record_bytes_ = 0;
  std::size_t kernel_bytes_ = 0;
  std::array<std::optional<BoundKernels>, most_direct_rows + 1> kernels_;
};

}  // namespace

void run_matmul_selected(const SelectedCall& call) { SelectedRun(call).run(); }

}  // namespace rudajit::host
