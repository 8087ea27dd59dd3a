// The word that a call's kernels set when they meet a bad index, and what comes of it.
#pragma once

#include <cstdint>

#include "common/status.hpp"
#include "rudajit/error.hpp"
#include "runtime/device/backend.hpp"

namespace rudajit {

/// Make one before the launches, give them status(), and call check() after the last.
class StatusWord {
 public:
  /// `callers` is the caller's own word in the device's memory, or null. It is only ever set, to 1.
  StatusWord(Backend& backend, std::int32_t* callers, Stream stream)
      : status_(callers != nullptr ? Status{callers, 1} : backend.stream_status(stream)),
        own_(backend, status_.word == nullptr ? sizeof(i32) : 0, stream) {
    if (own_.data() == nullptr) return;
    status_ = {reinterpret_cast<i32*>(own_.data()), 1};
    *status_.word = 0;
  }

  [[nodiscard]] Status status() const { return status_; }

  /// Throws IndexError with the text that `describe()` gives, if the kernels have finished and have set a word of
  /// ours. On a GPU they have not: there Device::synchronize throws.
  template <class Describe>
  void check(const Describe& describe) const {
    if (own_.data() != nullptr && *status_.word != 0) throw IndexError(describe());
  }

 private:
  Status status_;
  Scratch own_;
};

}  // namespace rudajit
