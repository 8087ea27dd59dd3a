#include "runtime/device/sim/fiber.hpp"

#include <sys/mman.h>

#include "rudajit/error.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace rudajit::sim {
namespace {

namespace context = boost::context::detail;

constexpr std::size_t guard_bytes = std::size_t{64} << 10;

// AddressSanitizer has to be told which stack is in use.
#ifdef __SANITIZE_ADDRESS__
constexpr auto before_switch = __sanitizer_start_switch_fiber;
constexpr auto after_switch = __sanitizer_finish_switch_fiber;
constexpr auto forget_frames = __asan_unpoison_memory_region;
#else
constexpr auto before_switch = [](auto... /*unused*/) {};
constexpr auto after_switch = before_switch;
constexpr auto forget_frames = before_switch;
#endif

std::byte* map_stack(std::size_t bytes) {
  void* mapped = mmap(nullptr, guard_bytes + bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (mapped == MAP_FAILED) throw Error("cannot allocate a stack for a simulated thread");
  mprotect(mapped, guard_bytes, PROT_NONE);
  return static_cast<std::byte*>(mapped) + guard_bytes;
}

}  // namespace

Fiber::Fiber() : stack_(map_stack(stack_bytes)) {}

Fiber::~Fiber() {
  forget_frames(stack_, stack_bytes);  // or they would mark whatever is mapped here next
  munmap(stack_ - guard_bytes, guard_bytes + stack_bytes);
}

void Fiber::start(void (*body)()) {
  // If all stacks began at one offset in a page, a warp's would compete for the same few cache sets.
  const std::size_t stagger = reinterpret_cast<std::uintptr_t>(stack_) / guard_bytes % 61 * 64;
  forget_frames(stack_, stack_bytes);
  body_ = body;
  other_side_ = context::make_fcontext(stack_ + stack_bytes - stagger, stack_bytes - stagger, enter);
}

void Fiber::resume() { jump(stack_, stack_bytes); }
void Fiber::suspend() { jump(resumer_stack_, resumer_bytes_); }

void Fiber::enter(context::transfer_t from) {
  Fiber& self = *static_cast<Fiber*>(from.data);
  after_switch(nullptr, &self.resumer_stack_, &self.resumer_bytes_);
  self.other_side_ = from.fctx;
  self.body_();
}

void Fiber::jump(const void* stack, std::size_t bytes) {
  void* fake_stack = nullptr;
  before_switch(&fake_stack, stack, bytes);
  other_side_ = context::jump_fcontext(other_side_, this).fctx;
  after_switch(fake_stack, nullptr, nullptr);
}

}  // namespace rudajit::sim
