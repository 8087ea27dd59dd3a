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

/// `body(task, worker)` must not throw.
template <class Body>
void parallel_for(std::int64_t count, int workers, const Body& body) {
  const Task call = [](const void* context, std::int64_t task, int worker) noexcept {
    (*static_cast<const Body*>(context))(task, worker);
  };
  parallel_for(count, workers, call, &body);
}

}  // namespace rudajit
