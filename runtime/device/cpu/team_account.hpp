// Whether a thread's team is worth calling. Where other programs hold the cores, a call waits milliseconds for a
// worker that has none, while OpenMP's spinning keeps it from getting one.
#pragma once

#include <algorithm>
#include <chrono>

namespace rudajit {

class TeamAccount {
 public:
  using Clock = std::chrono::steady_clock;

  /// While the team rests, a call works alone for this long, about the cost of one such wait, before it calls it.
  static constexpr std::chrono::milliseconds patience{3};

  [[nodiscard]] bool rests_at(Clock::time_point now) const { return now < rests_until_; }

  /// A call that ended at `end` took `taken` with the team, and would have taken `alone` without.
  void enter(Clock::time_point end, Clock::duration taken, Clock::duration alone) {
    // One long wait, such as a paused machine's, says little about the next call.
    loss_ = std::max(loss_ + std::min<Clock::duration>(taken - alone, patience), Clock::duration::zero());
    if (loss_ == Clock::duration::zero()) rest_ = shortest_rest;
    if (loss_ < 3 * patience) return;
    rests_until_ = end + rest_;
    rest_ = std::min(2 * rest_, longest_rest);
    // So that one more wait is enough, unless the team has gained something by then.
    loss_ = 2 * patience;
  }

 private:
  // Rests double while the cores stay taken, so a program that soon ends costs a short one.
  static constexpr std::chrono::milliseconds shortest_rest{5};
  static constexpr std::chrono::milliseconds longest_rest{320};

  std::chrono::milliseconds rest_ = shortest_rest;
  Clock::duration loss_{};
  Clock::time_point rests_until_;
};

}  // namespace rudajit
