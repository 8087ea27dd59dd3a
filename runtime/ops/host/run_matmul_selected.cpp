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
        experts_(static_cast<int>(call.weight.extent.count)),
        memory_(backend_, rows_ * (sizeof(Band) + 2 * sizeof(RowPlace) + sizeof(int)) + experts_ * sizeof(int), {}),
        bands_(reinterpret_cast<Band*>(memory_.data())),
        out_places_(reinterpret_cast<RowPlace*>(bands_ + rows_)),
        x_places_(out_places_ + rows_),
        picks_(reinterpret_cast<int*>(x_places_ + rows_)),
        ends_(picks_ + rows_) {}

  void run() {
    count_picks();
    sort_rows();
    for (int expert = 0, first = 0; expert < experts_; first = ends_[expert++]) {
      if (ends_[expert] != first) add_bands(expert, first, ends_[expert] - first);
    }
    if (band_count_ != 0) run_bands();
  }

 private:
  /// Each index is read once, so one that another thread changes does no harm. The rows of bad ones are finished here.
  void count_picks() {
    std::fill_n(ends_, experts_, 0);
    RowPlace place{};
    for (int row = 0; row < rows_; ++row, place.advance(call_.slots)) {
      picks_[row] = call_.indices.at(place.matrix, place.row, experts_);
      if (picks_[row] >= 0) {
        ++ends_[picks_[row]];
      } else {
        call_.status.set();
        fill_with_nan(place.in(call_.out));
      }
    }
  }

  void sort_rows() {
    for (int expert = 0, before = 0; expert < experts_; ++expert) before += std::exchange(ends_[expert], before);
    RowPlace place{};
    for (int row = 0; row < rows_; ++row, place.advance(call_.slots)) {
      if (picks_[row] < 0) continue;
      const int sorted = ends_[picks_[row]]++;
      out_places_[sorted] = place;
      x_places_[sorted] = {place.matrix, place.row % call_.inputs};
    }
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
  void add_bands(int expert, int first, int count) {
    const BoundKernels& kernels = kernels_for(count);
    const MatmulChoices& choices = kernels.choices();
    const int most_rows = std::clamp(rows_ / workers_, least_band_rows, most_band_rows);
    const int band_rows = round_up(divide_up(count, divide_up(count, most_rows)), choices.rows);
    for (int done = 0; done < count; done += band_rows) {
      const int rows = std::min(band_rows, count - done);
      const double cost = strip_cost(call_.weight.extent.width, kernels.record(), round_up(rows, choices.rows));
      const Band band{.kernels = &kernels,
                      .expert = expert,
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

  /// A worker's scratch holds the records of the band that it prepared last, and then the kernel's own.
  void run_bands() const {
    const double worthwhile = std::max(static_cast<double>(total_cost_) / least_task_cost, 1.0);
    const int sharers = static_cast<int>(std::min<double>(worthwhile, workers_));
    const Shares shares{.count = sharers,
                        .tasks_each = static_cast<int>(std::min(worthwhile / sharers, most_tasks_each))};
    const i64 task_cost = divide_up(total_cost_, shares.count * shares.tasks_each);

    const std::size_t kernel_at = round_up(record_bytes_, 64);
    const std::size_t stride = round_up(kernel_at + kernel_bytes_, worker_scratch_step);
    const Scratch scratch(backend_, stride * sharers, {});
    const HeldRecords held;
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
        if (held.lacks(band - bands.begin())) {
          kernels.fetch(band->expert, panels);
          kernels.prepare(kernels.row_list(x_places_, band->first, band->count), own, 0, 1);
        }
        kernels.multiply(band->expert, kernels.row_list(out_places_, band->first, band->count), own, panels,
                         own + kernel_at);
      }
    });
  }

  const SelectedCall& call_;
  Backend& backend_;
  int workers_ = backend_.capacity().processors;
  int rows_;
  int experts_;
  Scratch memory_;
  Band* bands_;
  RowPlace* out_places_;
  RowPlace* x_places_;
  int* picks_;  ///< each row's expert, or -1
  int* ends_;   ///< of each expert's rows, once they are sorted
  int band_count_ = 0;
  i64 total_cost_ = 0;
  std::size_t record_bytes_ = 0;
  std::size_t kernel_bytes_ = 0;
  std::array<std::optional<BoundKernels>, most_direct_rows + 1> kernels_;
};

}  // namespace

void run_matmul_selected(const SelectedCall& call) { SelectedRun(call).run(); }

}  // namespace rudajit::host
