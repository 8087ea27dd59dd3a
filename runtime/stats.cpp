#include "runtime/stats.hpp"

#include <array>
#include <atomic>

#include "rudajit/kernels.hpp"

namespace rudajit {
namespace {

struct alignas(64) Counter {
  std::atomic<std::uint64_t> value{0};
};

Counter compiles;
Counter disk_hits;
// Every warm launch counts, so threads are spread over cache lines.
std::array<Counter, 64> memory_hits;
std::atomic<unsigned> counting_threads{0};

}  // namespace

void count_compile() { ++compiles.value; }
void count_disk_hit() { ++disk_hits.value; }

void count_memory_hit() {
  thread_local Counter& own = memory_hits[counting_threads++ % memory_hits.size()];
  own.value.fetch_add(1, std::memory_order_relaxed);
}

Stats stats() {
  Stats counts{.compiled = compiles.value, .disk_hits = disk_hits.value};
  for (const Counter& counter : memory_hits) counts.memory_hits += counter.value;
  return counts;
}

}  // namespace rudajit
