// The leading axes of a call's tensors, as the few runs of evenly spaced rows that kernels take.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "common/stack.hpp"
#include "rudajit/tensor.hpp"

namespace rudajit {

/// The stride of an axis that is counted from the end, as NumPy broadcasts it: 0 where it is missing, or of size 1.
inline i64 stride_from_end(const TensorView& view, int back) {
  const int axis = view.rank - back;
  return axis < 0 || view.shape[axis] == 1 ? 0 : view.strides[axis];
}

/// Axes merge wherever all the tensors allow. The longest gives a run its rows, the next longest its matrices, and any
/// others take a run for each of their positions.
class RowRuns {
 public:
  static constexpr int most_tensors = 2 + EpilogueOperands::most;

  /// A tensor, and how many of its last axes are not leading ones.
  struct Member {
    const TensorView* view = nullptr;
    int trailing = 1;
  };

  class Run {
   public:
    i64 matrices = 1;
    i64 rows = 1;

    [[nodiscard]] Stack stack(int tensor) const {
      const TensorView& view = *runs_->members_[tensor].view;
      return {{start(tensor), runs_->axes_[0].strides[tensor], stride_from_end(view, 1), Element(view.dtype)},
              runs_->axes_[1].strides[tensor]};
    }

    [[nodiscard]] Indices indices(int tensor) const {
      return {start(tensor), runs_->axes_[1].strides[tensor], runs_->axes_[0].strides[tensor],
              runs_->members_[tensor].view->dtype == DType::int64};
    }

   private:
    friend RowRuns;
    [[nodiscard]] u8* start(int tensor) const {
      const TensorView& view = *runs_->members_[tensor].view;
      return static_cast<u8*>(view.data) + offsets_[tensor] * size_of(view.dtype);
    }

    const RowRuns* runs_ = nullptr;
    std::array<i64, most_tensors> offsets_{};
  };

  /// The first has the full shape, with no size of 0. The others broadcast to it.
  explicit RowRuns(std::span<const Member> members) : members_(members) {  // NOLINT(*-member-init)
    const TensorView& full = *members[0].view;
    for (int back = 1; back + members[0].trailing <= full.rank; ++back) {
      Axis next{full.shape[full.rank - members[0].trailing - back], {}};
      if (next.size == 1) continue;
      bool merges = count_ > 0;
      for (std::size_t i = 0; i < members.size(); ++i) {
        next.strides[i] = stride_from_end(*members[i].view, members[i].trailing + back);
        merges = merges && next.strides[i] == axes_[count_ - 1].size * axes_[count_ - 1].strides[i];
      }
      if (merges) {
        axes_[count_ - 1].size *= next.size;
      } else {
        axes_[count_++] = next;
      }
    }
    while (count_ < 2) axes_[count_++] = {1, {}};
    for (int place = 0; place < 2; ++place) {
      std::swap(axes_[place], *std::ranges::max_element(&axes_[place], axes_.data() + count_, {}, &Axis::size));
    }
  }

  /// Calls `body(run)` for runs of at most `most_matrices`, and of at most `most_rows` in all of those together.
  template <class Body>
  void for_each(i64 most_matrices, i64 most_rows, const Body& body) const {
    std::array<i64, 2> steps{std::min(axes_[0].size, most_rows), 1};
    if (most_matrices > 1 && axes_[1].size > 1) steps[1] = std::min(most_matrices, most_rows / steps[0]);
    Run run;
    run.runs_ = this;
    walk(count_ - 1, steps, run, body);
  }

 private:
  struct Axis {
    i64 size;
    std::array<i64, most_tensors> strides;
  };

  template <class Body>
  void walk(int level, const std::array<i64, 2>& steps, Run run, const Body& body) const {  // NOLINT(*-recursion)
    const Axis& axis = axes_[level];
    const i64 step = level < 2 ? steps[level] : 1;
    for (i64 first = 0; first < axis.size; first += step) {
      if (level < 2) (level == 0 ? run.rows : run.matrices) = std::min(step, axis.size - first);
      if (level == 0) {
        body(run);
      } else {
        walk(level - 1, steps, run, body);
      }
      for (int i = 0; i < most_tensors; ++i) run.offsets_[i] += step * axis.strides[i];
    }
  }

  std::span<const Member> members_;
  std::array<Axis, TensorView::max_rank> axes_;  ///< only the first `count_` are set
  int count_ = 0;
};

}  // namespace rudajit
