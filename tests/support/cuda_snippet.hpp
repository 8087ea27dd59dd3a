// Runs a few CUDA statements as a kernel.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "codegen/variant.hpp"
#include "rudajit/device.hpp"

namespace rudajit::test {

using Words = std::vector<std::uint32_t>;

/// The statements start on line 1 of test.hpp. They see namespace rudajit, `const u32* in`, `u32* out`, `int t` for
/// the thread and `int b` for the block, and the dynamic shared memory as `u32 shared[]`.
struct Snippet {
  std::string statements;
  Words in{};
  std::size_t out_words = 32;  ///< they start as zeros
  int threads = 32;
  std::uint32_t blocks = 1;
  int shared_bytes = 0;
  bool overlaps = false;
  int least_sm = 75;
  bool as_least_sm = false;    ///< takes the wrappers of least_sm on a later device too
  bool arch_specific = false;  ///< for least_sm alone

  [[nodiscard]] Variant variant(Target target) const;
  /// Those of cuda_devices() that can run it. It reports the others as skipped.
  [[nodiscard]] std::vector<Device> devices() const;
  /// Returns `out`.
  Words run(const Device& device) const;
  /// On buffers of the caller's.
  void launch(const Device& device, const std::uint32_t* input, std::uint32_t* output) const;
};

/// On each of its devices, with an `out` as long as `expected`.
void check_on_cuda(Snippet snippet, const Words& expected);

/// f(0), f(1), ...
template <class Function>
Words tabulate(int count, const Function& f) {
  Words words(count);
  for (int i = 0; i < count; ++i) words[i] = static_cast<std::uint32_t>(f(i));
  return words;
}

/// Seeded.
Words random_words(int count, unsigned seed = 1);

}  // namespace rudajit::test
