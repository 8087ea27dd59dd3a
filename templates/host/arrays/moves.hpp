// Reading and writing runs of bytes at the speed of memory.
#pragma once

#include "common/arrays/arguments.hpp"
#include "host/partial.hpp"
#include "host/streaming.hpp"

namespace rudajit::host {

RJ_FN Chars byte_numbers() {
  return []<int... Index>(Indices<int, Index...>) { return Chars{Index...}; }(IndicesTo<vector_bytes>{});
}

/// Copies bytes `first` to `end`, past the caches. `to` and `end` start lines, and `first` lies in the first line.
RJ_FN void stream_lines(u8* to, const u8* from, int first, int end) {
  if (first != 0) [[unlikely]] {
    copy_bytes(to + first, from + first, line_bytes - first);
    first = line_bytes;
  }
  RJ_LOOP
  for (int at = first; at < end; at += vector_bytes) {
    stream(to + at, load<Bytes>(from + at));
  }
}

/// The same, to any `end`.
__attribute__((noinline)) inline void stream_bytes(u8* to, const u8* from, int first, int end) {
  if (const int whole = end & -line_bytes; whole > 0) {
    stream_lines(to, from, first, whole);
    first = whole;
  }
  if (end > first) copy_bytes(to + first, from + first, end - first);
}

/// Output of any alignment, up to `Most` bytes at a time. An ordinary store reads its line first, which is a third of
/// a copy's traffic. So output that would not stay in the caches is gathered here, and streamed out in whole lines.
template <int Most>
class Writer {
  static constexpr int burst_bytes = 512;

 public:
  struct alignas(line_bytes) Buffer {
    u8 bytes[burst_bytes + Most + line_bytes];
  };

  RJ_FN Writer(Buffer& buffer, bool streams) : buffer_(buffer.bytes), streams_(streams) {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  RJ_FN ~Writer() {
    if (!streams_) return;
    stream_bytes(line_, buffer_, foreign_, filled_);
    finish_streaming();
  }

  /// Where to put the bytes that are meant for `to`.
  RJ_FN u8* open(u8* to) {
    if (!streams_) return to;
    if (to != line_ + filled_) [[unlikely]] {
      stream_bytes(line_, buffer_, foreign_, filled_);
      filled_ = foreign_ = static_cast<int>(reinterpret_cast<u64>(to) % line_bytes);
      line_ = to - foreign_;
    }
    return buffer_ + filled_;
  }

  RJ_FN void close(int bytes) {
    if (!streams_) return;
    filled_ += bytes;
    if (filled_ < burst_bytes) return;
    const int whole = filled_ & -line_bytes;
    stream_lines(line_, buffer_, foreign_, whole);
    __builtin_memcpy(buffer_, buffer_ + whole, line_bytes);
    line_ += whole;
    filled_ -= whole;
    foreign_ = 0;
  }

 private:
  u8* buffer_;
  bool streams_;
  u8* line_ = nullptr;  ///< where the buffer's first byte belongs
  int foreign_ = 0;     ///< bytes at the buffer's start that are not ours
  int filled_ = 0;
};

/// Walks through pieces in order, and may run past the last.
class Cursor {
 public:
  RJ_FN Cursor(const arrays::Pieces& pieces, u64 piece)
      : pieces_(pieces), step_{pieces.axes.axis[0].in, pieces.axes.axis[0].out}, outer_(piece) {
    const auto index = static_cast<i64>(pieces.axes.axis[0].size.divide(outer_));
    seek();
    at.add(index, pieces.axes.axis[0]);
    left_ -= index;
  }

  [[nodiscard]] RJ_FN i64 size() const { return left_ == 1 ? pieces_.last_size : pieces_.size; }

  RJ_FN void advance() {
    at.in += step_.in;
    at.out += step_.out;
    if (--left_ > 0) return;
    ++outer_;
    seek();
  }

  arrays::Offsets<> at;

 private:
  RJ_FN void seek() {
    at = pieces_.axes.offsets(outer_, 1);
    left_ = pieces_.axes.axis[0].size.value;
  }

  const arrays::Pieces& pieces_;
  arrays::Offsets<> step_;
  u64 outer_;
  i64 left_ = 0;
};

/// A task's even share of some items.
struct Share {
  RJ_FN Share(i64 task, i64 tasks, i64 items)
      : first(task * (items / tasks) + lesser(task, items % tasks)), count(items / tasks + (task < items % tasks)) {}
  i64 first;
  i64 count;
};

}  // namespace rudajit::host
