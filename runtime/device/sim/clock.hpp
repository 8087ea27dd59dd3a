// What happens before what, within a block, as vector clocks.
//
// An agent is a thread, or a source of asynchronous writes. Each counts its own time from 1. Threads that have just
// met know the same, and share one clock, so a barrier costs about one join for each warp.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

namespace rudajit::sim {

using Agent = std::uint16_t;
using Time = std::uint32_t;

/// The time of an asynchronous access that has not been waited for. Nothing follows it, even in its own thread.
inline constexpr Time in_flight = std::numeric_limits<Time>::max();

/// For each agent, the last of its times that is known to be past.
class Clock {
 public:
  Time operator[](Agent agent) const { return agent < times_.size() ? times_[agent] : 0; }
  [[nodiscard]] std::size_t size() const { return times_.size(); }

  void raise(Agent agent, Time time) {
    if (agent >= times_.size()) times_.resize(agent + 1);
    times_[agent] = std::max(times_[agent], time);
  }

  void join(const Clock& other) {
    times_.resize(std::max(size(), other.size()));
#pragma omp simd
    for (std::size_t i = 0; i < other.size(); ++i) times_[i] = std::max(times_[i], other.times_[i]);
  }

 private:
  std::vector<Time> times_;
};

using Knowledge = std::shared_ptr<const Clock>;

/// A thread's place in the order.
struct Viewpoint {
  Agent agent = 0;
  Time time = 1;
  Knowledge known{};

  [[nodiscard]] bool follows(Agent other, Time at) const { return at <= (other == agent ? time : (*known)[other]); }
};

/// Something through which threads order each other: what they did before `release` is known, once it has been
/// published, to those who then `acquire`.
class SyncPoint {
 public:
  void release(Viewpoint& view) {
    if (view.known != last_released_) gathered_.join(*view.known);
    last_released_ = view.known;
    gathered_.raise(view.agent, view.time++);
  }

  void release(Agent agent, Time time) { gathered_.raise(agent, time); }

  [[nodiscard]] const Clock& gathered() const { return gathered_; }

  /// Those who have released, and have done nothing since, can take the result in place of acquiring.
  const Knowledge& publish() {
    last_acquirer_ = nullptr;
    return published_ = std::make_shared<const Clock>(gathered_);
  }

  void acquire(Viewpoint& view) {
    if (!published_) return;
    if (view.known != last_acquirer_) {
      Clock joined = *published_;
      joined.join(*view.known);
      last_acquirer_ = view.known;
      last_acquired_ = std::make_shared<const Clock>(std::move(joined));
    }
    view.known = last_acquired_;
  }

 private:
  Clock gathered_;
  Knowledge published_;
  // The lanes of a warp come one after another with the same clock, which needs joining only once.
  Knowledge last_released_;
  Knowledge last_acquirer_;
  Knowledge last_acquired_;
};

}  // namespace rudajit::sim
