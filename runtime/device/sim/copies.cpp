// cp.async. The bytes move at once, but until the wait they count as in flight, and any access to them is an error.
#include <algorithm>

#include "runtime/device/sim/hooks.hpp"
#include "runtime/device/sim/memory.hpp"

namespace rudajit::sim {
namespace {

void copy_async(Thread& thread, void* to, const void* from, int bytes, int source_bytes) {
  if (source_bytes < 0 || source_bytes > bytes) {
    throw Fault("gives cp.async " + std::to_string(source_bytes) + " source bytes for " + std::to_string(bytes));
  }
  check_alignment(to, bytes, "cp.async");
  if (source_bytes > 0) {
    check_alignment(from, bytes, "cp.async");
    check_global(thread, from, source_bytes, Use::read);
  }
  check_shared(thread, to, bytes, {.time = in_flight, .agent = thread.view.agent, .use = Use::write});

  const std::span filled(static_cast<std::byte*>(to), bytes);
  std::ranges::fill(filled, std::byte{0});
  std::copy_n(static_cast<const std::byte*>(from), source_bytes, filled.begin());
  thread.copies.add(filled);
}

void copy_commit(Thread& thread) { thread.copies.commit(); }

void copy_wait(Thread& thread, int groups_left) {
  Block& block = *thread.block;
  thread.copies.wait(groups_left, [&](std::span<std::byte> filled) {
    block.shadow.land(filled.data() - block.shared, filled.size(), thread.view);
  });
}

}  // namespace

Imports copy_calls() {
  return {RUDAJIT_SIM_CALL(copy_async), RUDAJIT_SIM_CALL(copy_commit), RUDAJIT_SIM_CALL(copy_wait)};
}

}  // namespace rudajit::sim
