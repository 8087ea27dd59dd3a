#include "runtime/device/cpu/parallel_for.hpp"

#include <pthread.h>

#include <atomic>
#include <charconv>
#include <thread>
#include <vector>

#include "codegen/environment.hpp"
#include "rudajit/device.hpp"
#include "rudajit/error.hpp"
#include "runtime/device/cpu/team_account.hpp"

// As the OpenMP standard declares them. GCC's omp.h is one that Clang's tools cannot read.
extern "C" {
enum omp_pause_resource_t { omp_pause_soft = 1, omp_pause_hard = 2 };
int omp_get_max_threads();
int omp_get_num_procs();
int omp_get_num_threads();
int omp_get_thread_num();
int omp_pause_resource_all(omp_pause_resource_t kind);
}

namespace rudajit {
namespace {

// libgomp ends the process if it cannot start a thread, so a slip of the finger must not reach it.
constexpr int max_threads = 1024;

std::atomic<int> chosen_threads{0};
// Each calling thread has a team of its own.
[[maybe_unused]] thread_local TeamAccount account;

// A child has none of the pool's threads, and libgomp would wait for them for ever.
[[maybe_unused]] const int registered =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_hard); }, nullptr, nullptr);

[[noreturn]] void refuse_threads(const std::string& name, const std::string& given) {
  throw ArgumentError(name + ": got " + given + ", but it takes 1 to " + std::to_string(max_threads));
}

int default_threads() {
  const std::string text = environment("RUDAJIT_THREADS");
  if (text.empty()) return omp_get_max_threads();
  int count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > max_threads) {
    refuse_threads("RUDAJIT_THREADS", '"' + text + '"');
  }
  return count;
}

struct alignas(128) Queue {
  std::atomic<std::int64_t> next{0};
};

/// `work(worker, team, goes_on)` takes tasks while `goes_on()`, and a later call takes those that are left. Inside a
/// caller's parallel region, the team may be smaller than was asked for.
template <class Work>
void on_every_worker(int workers, const Work& work) {
  const auto always = [] { return true; };
#ifdef __SANITIZE_THREAD__
  // ThreadSanitizer cannot see libgomp's barriers.
  std::vector<std::jthread> threads;
  for (int worker = 1; worker < workers; ++worker) threads.emplace_back(work, worker, workers, always);
  work(0, workers, always);
#else
  using Clock = TeamAccount::Clock;
  // More threads than cores are the user's wish, and libgomp does not let those spin.
  static const int cores = available_cores();
  Clock::time_point start = Clock::now();
  if (account.rests_at(start) && workers <= cores) {
    const Clock::time_point end = start + TeamAccount::patience;
    work(0, 1, [&] { return (start = Clock::now()) < end; });
    if (start < end) return;
  }
  Clock::duration alone{};
  // The whole team even for few tasks: libgomp ends the threads that a smaller one leaves out.
#pragma omp parallel num_threads(workers)
  {
    const int worker = omp_get_thread_num();
    const int team = omp_get_num_threads();
    const Clock::time_point began = worker == 0 ? Clock::now() : Clock::time_point();
    work(worker, team, always);
    if (worker == 0) alone = (Clock::now() - began) * team;
  }
  const Clock::time_point end = Clock::now();
  account.enter(end, end - start, alone);
#endif
}

}  // namespace

int available_cores() { return omp_get_num_procs(); }

int cpu_threads() {
  if (chosen_threads.load(std::memory_order_relaxed) == 0) {
    int unset = 0;
    chosen_threads.compare_exchange_strong(unset, default_threads());
  }
  return chosen_threads.load(std::memory_order_relaxed);
}

void set_cpu_threads(int count) {
  if (count < 1 || count > max_threads) refuse_threads("threads", std::to_string(count));
  chosen_threads = count;
}

void parallel_for(std::int64_t count, int workers, Task task, const void* context) {
  if (count <= 1 || workers == 1) {
    for (std::int64_t index = 0; index < count; ++index) task(context, index, 0);
    return;
  }
  Queue queue;
  on_every_worker(workers, [&queue, count, task, context](int worker, int /*team*/, const auto& goes_on) {
    while (goes_on()) {
      const std::int64_t index = queue.next++;
      if (index >= count) return;
      task(context, index, worker);
    }
  });
}

void parallel_for(Shares shares, int workers, Task task, const void* context) {
  if (shares.count == 1) {
    parallel_for(std::int64_t{shares.tasks_each}, 1, task, context);
    return;
  }
  thread_local std::vector<Queue> own_queues;
  if (std::ssize(own_queues) < shares.count) own_queues = std::vector<Queue>(shares.count);
  Queue* queues = own_queues.data();
  for (int share = 0; share < shares.count; ++share) queues[share].next.store(0, std::memory_order_relaxed);

  on_every_worker(workers, [=](int worker, int team, const auto& goes_on) {
    const auto work_on = [&](std::int64_t share, int end) {
      std::atomic<std::int64_t>& next = queues[share].next;
      while (next.load(std::memory_order_relaxed) < end && goes_on()) {
        if (const std::int64_t index = next++; index < shares.tasks_each) {
          task(context, share * shares.tasks_each + index, worker);
        }
      }
    };
    for (int share = worker; share < shares.count; share += team) work_on(share, shares.tasks_each);
    if (worker >= shares.count || shares.unshared >= shares.tasks_each) return;
    for (int step = 1; step < shares.count; ++step) {
      work_on((worker + step) % shares.count, shares.tasks_each - shares.unshared);
    }
  });
}

}  // namespace rudajit
