// Keeps fork from copying work that is half done.
#pragma once

namespace rudajit {

/// A fork on another thread waits until no guard lives. Cold paths hold one, so a child inherits no locked mutex, of
/// ours or of a compiler's, and no file lock. Take it before any lock. Guards nest.
class ForkGuard {
 public:
  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();
};

}  // namespace rudajit
