// The one place where the library runs work on several CPU threads.
#pragma once

#include <cstdint>

namespace rudajit {

/// The cores that this process may run on.
int available_cores();

using Task = void (*)(const void* context, std::int64_t task, int worker) noexcept;

/// Runs tasks 0 to count - 1, which up to `workers` threads take in order as they fall idle. The caller is worker 0,
/// and runs a single task by itself. No two tasks that run at once have the same worker.
void parallel_for(std::int64_t count, int workers, Task task, const void* context);

/// Tasks in `count` runs of `tasks_each`.
struct Shares {
  int count = 1;
  int tasks_each = 1;
  int unshared = 0;  ///< the last tasks of a run, which are not worth another worker's while
};

/// Worker w does run w, and then helps with the others. So it walks through memory in one stream, and meets the same
/// memory in the next call. Only the first `shares.count` of the `workers` take part.
void parallel_for(Shares shares, int workers, Task task, const void* context);

/// `tasks` is a count or Shares. `body(task, worker)` must not throw.
template <class Tasks, class Body>
void parallel_for(Tasks tasks, int workers, const Body& body) {
  const Task call = [](const void* context, std::int64_t task, int worker) noexcept {
    (*static_cast<const Body*>(context))(task, worker);
  };
  parallel_for(tasks, workers, call, &body);
}

}  // namespace rudajit
