// A stack to run one simulated thread on.
//
// Boost's fiber class unwinds a stack that is given up, which it cannot do through generated code, so this uses the
// context switch beneath it. A fiber must hold nothing that needs destroying while it is suspended.
#pragma once

#include <boost/context/detail/fcontext.hpp>
#include <cstddef>
#include <cstdint>

namespace rudajit::sim {

class Fiber {
 public:
  Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  /// Forgets whatever ran before. The body starts at the next resume, and must not return.
  void start(void (*body)());
  /// Runs the fiber until it suspends itself.
  void resume();
  void suspend();

  [[nodiscard]] bool holds(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(stack_) < stack_bytes;
  }

 private:
  static constexpr std::size_t stack_bytes = std::size_t{256} << 10;

  static void enter(boost::context::detail::transfer_t from);
  void jump(const void* stack, std::size_t bytes);

  std::byte* stack_;
  void (*body_)() = nullptr;
  boost::context::detail::fcontext_t other_side_ = nullptr;
  const void* resumer_stack_ = nullptr;
  std::size_t resumer_bytes_ = 0;
};

}  // namespace rudajit::sim
