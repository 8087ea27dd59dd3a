#include "runtime/fork_guard.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace rudajit {
namespace {

// Counters in place of a read-write lock, which a child could neither unlock nor safely make anew.
std::atomic<int> guarded_threads{0};
std::atomic<int> waiting_forks{0};
thread_local int depth = 0;

void pause_briefly() { std::this_thread::sleep_for(std::chrono::microseconds(200)); }

/// A guarded thread may itself fork: the CUDA driver does, to load its kernel module.
int own_share() { return depth > 0 ? 1 : 0; }

void before_fork() {
  ++waiting_forks;
  while (depth == 0 && guarded_threads > 0) pause_briefly();
}

void in_parent() { --waiting_forks; }

void in_child() {
  waiting_forks = 0;
  guarded_threads = own_share();
}

[[maybe_unused]] const int registered = pthread_atfork(before_fork, in_parent, in_child);

}  // namespace

// Each side counts itself before it looks at the other, so at least one sees the other. The guard then steps back.
ForkGuard::ForkGuard() {
  if (depth++ > 0) return;
  for (++guarded_threads; waiting_forks > 0; ++guarded_threads) {
    --guarded_threads;
    while (waiting_forks > 0) pause_briefly();
  }
}

ForkGuard::~ForkGuard() {
  if (--depth == 0) --guarded_threads;
}

}  // namespace rudajit
