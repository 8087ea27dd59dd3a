// Finds races in one block's shared memory, by remembering each byte's last write and two of its reads.
//
// A race that it reports is real. With more than two unordered readers, it can miss a race with an earlier one.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/device/sim/clock.hpp"

namespace rudajit::sim {

enum class Use : std::uint8_t {
  read,
  write,
  atomic,  ///< or a volatile write
  poll,    ///< a volatile read, which may meet atomic updates
};

inline bool changes(Use use) { return use == Use::write || use == Use::atomic; }

struct Access {
  Time time = 0;  ///< 0: there was none
  Agent agent = 0;
  Use use = Use::read;
  bool async_proxy = false;  ///< made by a bulk copy or wgmma, which see ordinary writes only after a proxy fence
};

class Shadow {
 public:
  explicit Shadow(std::size_t bytes) : words_((bytes + 3) / 4) {}

  /// Records the access, and returns an earlier one that it conflicts with and that `view` does not follow.
  std::optional<Access> record(std::size_t offset, std::size_t bytes, const Access& access, const Viewpoint& view);

  /// An ordinary write to these bytes that is not within `fenced`.
  std::optional<Access> unfenced_write(std::size_t offset, std::size_t bytes, const Clock& fenced);

  /// What `starter` has in flight to these bytes now counts as done by `agent` at `time`.
  void land(std::size_t offset, std::size_t bytes, Agent starter, Agent agent, Time time);

 private:
  struct History {
    Access write;
    Access last_read;
    Access other_read;
  };

  /// Most words are only ever used whole. The others get a history for each byte.
  struct Word {
    History whole;
    std::int32_t first_byte = -1;
  };

  template <class Visit>
  std::optional<Access> find(std::size_t offset, std::size_t bytes, const Visit& visit);

  std::vector<Word> words_;
  std::vector<History> bytes_;
};

}  // namespace rudajit::sim
